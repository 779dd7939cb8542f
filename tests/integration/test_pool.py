"""When the pool starts, replaces and stops processes."""

from tests.support.editor import expect_error
from tests.support.fakes import poll_until


async def test_an_idle_process_stops_after_child_idle_seconds(harness):
    client, session_id = await harness.start_session("--child-idle-seconds=100")
    await harness.clock.advance_time(150)
    await client.call(session_id, "close")
    await harness.clock.advance_time(99)
    assert len(harness.spawner.list_running()) == 1
    await harness.clock.advance_time(1)
    assert harness.spawner.list_running() == []


async def test_requests_without_a_session_do_not_count_toward_sessions_per_child(harness):
    client = await harness.connect("--sessions-per-child=2")
    for _ in range(5):
        await client.request("_vendor/ping")
    assert len(harness.spawner.processes) == 1


async def test_a_successful_request_without_a_session_resets_the_crash_streak(harness):
    client = await harness.connect("--agent=other-agent")
    harness.spawner.ignored_methods.add("_vendor/hang")
    for _ in range(6):
        assert await client.request("_vendor/ping") == {}
        response, process = client.request("_vendor/hang"), harness.spawner.processes[-1]
        await process.wait_for_message("_vendor/hang")
        process.exit()
        assert "exited with status 1" in (await expect_error(response)).message
        await poll_until(lambda: harness.broker.services.pool.is_empty)
