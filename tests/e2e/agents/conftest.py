import pytest

from tests.support.agent_model import serve_agent_model


@pytest.fixture
def agent_model():
    with serve_agent_model() as model:
        yield model
