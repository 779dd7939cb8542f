import os
import tempfile

import pytest
from hypothesis import settings

from acp_clients.demo.model import ScriptedModel
from tests.support.environment import IsolatedEnvironment
from tests.support.programs import NODE_MODULES
from tests.support.terminal import Terminal

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=150, database=None
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "root: switches to another user, which only root can do")


@pytest.fixture
def isolated_home(tmp_path, monkeypatch):
    """Points this process at an empty home directory, for tests that run the broker in process."""
    home = tmp_path / "home"
    home.mkdir()
    for name in list(os.environ):
        if name.startswith(("XDG_", "GEMINI_", "QWEN_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    return home


@pytest.fixture
async def environment():
    """All tests share Node's compile cache, which saves a third of each start of Gemini."""
    # Not pytest's tmp_path, which can exceed the length limit of a socket path.
    with tempfile.TemporaryDirectory(prefix="gb-") as root, ScriptedModel() as model:
        environment = IsolatedEnvironment(root, model)
        environment.env["NODE_COMPILE_CACHE"] = str(NODE_MODULES / ".cache" / "node")
        yield environment
        await environment.close()


@pytest.fixture
def terminal(environment):
    with Terminal(environment) as terminal:
        yield terminal
        print(terminal.capture_screen()[-3000:])  # pytest shows it if the test has failed.


@pytest.fixture
def faulty_environment(environment):
    environment.use_faulty_agent()
    return environment
