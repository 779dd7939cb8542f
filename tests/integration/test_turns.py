"""Prompts: their order, cancellation, timeouts and permission requests."""

import pytest

from acp_server.processes.agent_connection import CANCEL_TIMEOUT_SECONDS
from acp_server.sessions.turn_queue import MAX_QUEUED_PROMPTS
from tests.support.editor import expect_error
from tests.support.fakes import poll_until

COMPLETED, CANCELLED = {"stopReason": "end_turn"}, {"stopReason": "cancelled"}
PERMISSION = "session/request_permission"


async def test_prompts_of_two_clients_run_in_order(harness):
    first, session_id = await harness.start_session()
    second = await harness.attach_client(session_id)
    running, turn = await harness.start_turn(first, session_id)
    queued = second.prompt(session_id, "two")
    await second.synchronize()
    last = first.prompt(session_id, "three")
    await first.synchronize()
    assert len(harness.spawner.turns) == 1

    turn.finish()

    assert [await running, await queued, await last] == [COMPLETED] * 3
    assert first.get_texts(session_id) == ["hold", "two", "two", "three", "three"]
    stored_turns = await harness.read_stored_turns(session_id)
    assert first.get_turns(session_id) == second.get_turns(session_id) == stored_turns
    await harness.assert_no_leaks()


async def test_cancel_ends_the_running_turn_and_only_the_senders_queued_prompts(harness):
    first, session_id = await harness.start_session()
    second = await harness.attach_client(session_id)
    running, turn = await harness.start_turn(first, session_id)
    turn.send_update({"sessionUpdate": "tool_call", "toolCallId": "c", "status": "pending"})
    own, other = first.prompt(session_id, "own"), second.prompt(session_id, "other")
    await poll_until(lambda: "tool_call" in str(first.get_updates(session_id)))
    await second.synchronize()

    first.cancel(session_id)

    assert [await running, await own, await other] == [CANCELLED, CANCELLED, COMPLETED]
    cancelled_turn, _ = await harness.read_stored_turns(session_id)
    assert cancelled_turn["items"][1]["call"]["status"] == "failed"


async def test_cancel_request_cancels_the_turn(harness):
    client, session_id = await harness.start_session()
    response, turn = await harness.start_turn(client, session_id)
    client.notify("$/cancel_request", {"requestId": response.request_id})
    assert (await expect_error(response)).code == -32800
    await turn.process.wait_for_message("session/cancel")
    assert await client.prompt(session_id, "next") == COMPLETED


async def test_the_queue_is_bounded(harness):
    client, session_id = await harness.start_session()
    await harness.start_turn(client, session_id)
    queued = [client.prompt(session_id, "queued") for _ in range(MAX_QUEUED_PROMPTS)]
    assert "already waiting" in (await expect_error(client.prompt(session_id, "over"))).message
    client.cancel(session_id)
    assert [await response for response in queued] == [CANCELLED] * MAX_QUEUED_PROMPTS


async def test_an_agent_that_ignores_a_cancel_stops_after_the_other_sessions_turn(harness):
    client, stuck_id = await harness.start_session()
    other_id = await client.new_session()
    harness.spawner.ignored_methods.add("session/cancel")
    stuck_response, stuck_turn = await harness.start_turn(client, stuck_id, "hold stuck")
    other_response, other_turn = await harness.start_turn(client, other_id, "hold other")

    client.cancel(stuck_id)
    assert await stuck_response == CANCELLED
    stuck_turn.send_text("late")
    await harness.clock.advance_time(CANCEL_TIMEOUT_SECONDS)

    assert stuck_turn.process.exit_status is None
    assert await client.prompt(stuck_id, "next") == COMPLETED
    assert harness.spawner.turns[-1].process is not stuck_turn.process
    other_turn.finish()
    assert await other_response == COMPLETED
    await poll_until(lambda: stuck_turn.process.exit_status is not None)
    assert "late" not in client.get_texts(stuck_id)


async def test_an_inactive_agent_causes_one_notice_and_then_a_timeout(harness):
    client, session_id = await harness.start_session("--silence-timeout-seconds=90")
    response, _ = await harness.start_turn(client, session_id)
    await harness.clock.advance_time(89)
    assert not response.is_done
    await harness.clock.advance_time(1)
    assert "sent nothing for 90 s" in (await expect_error(response)).message
    kinds = [update["sessionUpdate"] for update in client.get_updates(session_id)]
    assert kinds.count("notice") == 1


async def test_a_pending_permission_request_suspends_the_silence_timeout(harness):
    client, session_id = await harness.start_session("--silence-timeout-seconds=10")
    response, turn = await harness.start_turn(client, session_id)
    permission = turn.request_permission()
    request = await client.wait_for_message(PERMISSION)
    await harness.clock.advance_time(30)
    client.select_option(request, "allow")
    await permission
    turn.finish()
    assert await response == COMPLETED


async def test_the_first_valid_permission_response_cancels_the_other_requests(harness):
    first, session_id = await harness.start_session()
    second = await harness.attach_client(session_id)
    _, turn = await harness.start_turn(first, session_id)
    permission = turn.request_permission()
    first.select_option(await first.wait_for_message(PERMISSION), "unknown")
    late_client = await harness.attach_client(session_id)

    late_client.select_option(await late_client.wait_for_message(PERMISSION), "reject")

    assert (await permission)["outcome"]["optionId"] == "reject"
    await second.wait_for_message("$/cancel_request")


async def test_a_turn_without_a_client_is_cancelled(harness):
    client, session_id = await harness.start_session()
    _, turn = await harness.start_turn(client, session_id)
    permission = turn.request_permission()
    await client.wait_for_message(PERMISSION)
    await harness.assert_no_leaks()
    assert await permission == {"outcome": {"outcome": "cancelled"}}
    assert (await harness.read_stored_turns(session_id))[0]["end"]["stopReason"] == "cancelled"


@pytest.mark.parametrize(("detached_seconds", "stop_reason"), [(19, "end_turn"), (21, "cancelled")])
async def test_a_lingering_turn_waits_for_the_next_client(harness, detached_seconds, stop_reason):
    client, session_id = await harness.start_session()
    response, turn = await harness.start_turn(client, session_id, lingerSeconds=20)
    client.disconnect()
    assert "without this client" in (await expect_error(response)).message
    await harness.clock.advance_time(detached_seconds)
    next_client = await harness.attach_client(session_id)
    await harness.clock.advance_time(5)
    turn.finish()
    end = await poll_until(lambda: next_client.get_turns(session_id)[0].get("end"))
    assert end["stopReason"] == stop_reason


async def test_lone_surrogates_in_a_prompt_reach_the_agent_and_the_store(harness):
    client, session_id = await harness.start_session()
    assert await client.prompt(session_id, "half \ud83d") == COMPLETED
    await client.call(session_id, "close")
    assert (await harness.attach_client(session_id)).get_texts(session_id) == ["half \ud83d"] * 2


async def test_an_unknown_text_field_in_an_image_block_is_forwarded(harness):
    client, session_id = await harness.start_session()
    blocks = [
        {"type": "image", "mimeType": "image/png", "data": "AAAA", "text": None},
        {"type": "text", "text": "Describe it"},
    ]
    assert await client.call(session_id, "prompt", prompt=blocks) == COMPLETED
    assert harness.spawner.turns[0].params["prompt"] == blocks


@pytest.mark.parametrize(
    "result", [None, [], {"stopReason": 1}, COMPLETED | {"usage": {"inputTokens": "many"}}]
)
async def test_an_invalid_prompt_response_fails_only_its_turn(harness, result):
    client, session_id = await harness.start_session("--agent=other-agent")
    response, turn = await harness.start_turn(client, session_id)
    turn.respond(result)
    assert "invalid response" in (await expect_error(response)).message
    assert await client.prompt(session_id, "next") == COMPLETED
    assert "error" in client.get_turns(session_id)[0]["end"]
