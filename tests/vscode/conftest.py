import pytest

from tests.support.vscode import launch_vscode


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.timeout(600))


@pytest.fixture
async def vscode(environment):
    async with launch_vscode(environment) as window:
        await window.open_chat()
        yield window
