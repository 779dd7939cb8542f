import pytest

from acp_server.storage.store import open_store


@pytest.fixture
def store_path(tmp_path):
    return tmp_path / "sessions.db"


@pytest.fixture
async def store(store_path):
    async with open_store(store_path) as store:
        yield store
