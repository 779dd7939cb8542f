import pytest

from tests.support.gateway import running_gateway


@pytest.fixture
def gateway(environment):
    with running_gateway(environment) as gateway:
        yield gateway
