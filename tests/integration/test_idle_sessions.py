"""When an open session releases its process, and how it gets one again."""

import pytest

from tests.support.fakes import NO_RESPONSE, FakeProcess, poll_until

EXPORT = "_gemini/export_state"
IDLE_FLAG = "--session-idle-seconds=100"
STATE = {"approvals": ["rule"]}


@pytest.fixture
def export_results(monkeypatch):
    """The results of the next exports. After them, each export returns `STATE`."""
    results, handle_message = [], FakeProcess.handle_message

    def handle_export(process, method, *args):
        if method != EXPORT:
            return handle_message(process, method, *args)
        return results.pop(0) if results else {"state": STATE}

    monkeypatch.setattr(FakeProcess, "handle_message", handle_export)
    return results


async def test_an_idle_session_is_restored_with_its_state_and_options(harness, export_results):
    client, session_id = await harness.start_session(IDLE_FLAG, "--max-idle-children=0")
    await client.set_option(session_id, "mode", "autoEdit")
    other_client = await harness.attach_client(session_id)
    await harness.clock.advance_time(100)
    await poll_until(lambda: not harness.spawner.list_running())

    await other_client.prompt(session_id, "next")

    [process] = harness.spawner.list_running()
    [open_request] = [item for item in process.received if "cwd" in item["params"]]
    assert open_request["params"]["_meta"]["gemini"]["memoryState"] == STATE
    assert process.sessions[session_id]["mode"] == "autoEdit"
    assert client.get_texts(session_id) == ["next", "next"]
    await harness.assert_no_leaks()


async def test_the_idle_time_counts_from_the_end_of_a_turn(harness, export_results):
    client, session_id = await harness.start_session(IDLE_FLAG)
    response, turn = await harness.start_turn(client, session_id)
    await harness.clock.advance_time(190)
    turn.finish()
    await response
    await poll_until(lambda: harness.broker.manager.sessions[session_id].turns.is_idle)

    await harness.clock.advance_time(99)
    assert turn.process.get_messages(EXPORT) == []
    await harness.clock.advance_time(1)
    await poll_until(lambda: not turn.process.sessions)


async def test_a_session_that_cannot_be_restored_is_checked_again_later(harness, export_results):
    export_results.append({})
    client, session_id = await harness.start_session(IDLE_FLAG)
    [process] = harness.spawner.processes
    await harness.clock.advance_time(100)
    await process.wait_for_message(EXPORT)
    await client.synchronize()
    assert session_id in process.sessions
    await harness.clock.advance_time(100)
    await poll_until(lambda: not process.sessions)


@pytest.mark.parametrize("method", ["session/prompt", "_vendor/ping"])
async def test_a_request_during_the_export_is_served(harness, export_results, method):
    export_results.append(NO_RESPONSE)
    client, session_id = await harness.start_session(IDLE_FLAG)
    [process] = harness.spawner.processes
    await harness.clock.advance_time(100)
    export = await process.wait_for_message(EXPORT)

    params = {"sessionId": session_id, "prompt": [{"type": "text", "text": "next"}]}
    response = client.request(method, params)
    await client.synchronize()
    process.respond(export, {"state": STATE})

    await response
    await client.synchronize()
    assert (session_id in process.sessions, harness.spawner.protocol_errors) == (True, [])


async def test_another_agent_keeps_its_process(harness, export_results):
    await harness.start_session(IDLE_FLAG, "--agent=other-agent")
    await harness.clock.advance_time(300)
    assert len(harness.spawner.processes[0].sessions) == 1
