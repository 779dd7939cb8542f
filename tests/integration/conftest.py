import pytest

from tests.support.in_process import start_broker


@pytest.fixture
async def harness(isolated_home, caplog):
    """Fails the test if the broker logs an unexpected exception that the test does not clear."""
    harness, stop_broker = await start_broker(isolated_home)
    yield harness
    await stop_broker()
    records = [*caplog.get_records("call"), *caplog.records]
    assert [record.exc_info for record in records if record.exc_info] == []
