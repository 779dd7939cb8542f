"""Stop reasons, API errors, and the notices during a turn."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_clients.demo import scratch
from acp_clients.demo.model import HttpError, build_chunk, build_text_reply, build_tool_reply
from acp_server.agents.gemini.retries import RetryDeduplicator
from acp_server.protocol.content import AGENT_CHUNK, build_text_chunk
from tests.support.editor import expect_error, never_respond, select_option


@pytest.fixture
async def sessions(environment):
    """Returns one session without the broker and one with it."""
    return await asyncio.gather(environment.start_bare_session(), environment.start_session())


@pytest.mark.parametrize(
    ("reply", "stop_reason"),
    [
        ([build_chunk(finish="SAFETY")], "refusal"),
        ([build_chunk(finish="MAX_TOKENS")], "max_tokens"),
        (build_text_reply("Part of", finish="SAFETY"), "refusal"),
        (build_text_reply("Part of", finish="RECITATION"), "refusal"),
        (build_text_reply("Part of", finish="MAX_TOKENS"), "max_tokens"),
        ([{"promptFeedback": {"blockReason": "SAFETY"}}], "refusal"),
    ],
)
async def test_a_blocked_or_truncated_reply_has_its_stop_reason(
    environment, sessions, reply, stop_reason
):
    environment.model.fallback = lambda request: reply
    results = await asyncio.gather(*(session.prompt("Go") for session in sessions))
    assert [result["stopReason"] for result in results] == ["end_turn", stop_reason]

    environment.model.enqueue_replies(build_text_reply("Part of"))
    assert (await sessions[1].prompt("Again"))["stopReason"] == "end_turn"


@pytest.mark.parametrize(
    ("finish", "cause"), [("MALFORMED_FUNCTION_CALL", "could not be read"), ("STOP", "empty")]
)
async def test_an_empty_or_malformed_reply_is_an_error(environment, sessions, finish, cause):
    environment.model.fallback = lambda request: [build_chunk(finish=finish)]
    bare, error = await asyncio.gather(
        sessions[0].prompt("Go"), expect_error(sessions[1].prompt("Go"))
    )
    assert bare["stopReason"] == "end_turn"
    assert cause in error.message


@pytest.mark.parametrize(
    ("second_attempt", "expected_text"),
    [
        (("The ans", "wer is 4."), "The answer is 4."),
        (
            ("Four.",),
            "The answer\n\n---\n\n*The reply above broke off. Gemini started again:*\n\nFour.",
        ),
    ],
)
async def test_retried_text_is_not_duplicated(environment, sessions, second_attempt, expected_text):
    for session in sessions:
        environment.model.enqueue_replies(
            build_text_reply("The ", "answer", finish=None), build_text_reply(*second_attempt)
        )
        await session.prompt("Go")

    assert sessions[0].get_agent_text() == "The answer" + "".join(second_attempt)
    assert sessions[1].get_agent_text() == expected_text
    assert (
        await (await environment.start_editor()).open_session(sessions[1].id)
    ).get_agent_text() == expected_text


@given(st.lists(st.lists(st.text("ab", min_size=1), min_size=1), min_size=1, max_size=4))
def test_after_any_retries_the_last_attempt_is_shown_completely(attempts):
    deduplicator, shown_text = RetryDeduplicator(), ""
    for attempt in attempts:
        deduplicator.restart_attempt()
        for text_chunk in attempt:
            updates = deduplicator.filter_chunk(
                build_text_chunk(AGENT_CHUNK, text_chunk), text_chunk
            )
            shown_text += "".join(update["content"]["text"] for update in updates)
    assert shown_text.rpartition("\n")[2].startswith("".join(attempts[-1]))


@pytest.mark.parametrize(
    ("status", "code", "hint"),
    [(400, -32603, "Change the prompt"), (401, -32000, "GEMINI_API_KEY"), (403, -32603, "billing")],
)
async def test_api_errors_have_acp_codes_and_hints(environment, sessions, status, code, hint):
    environment.model.fallback = lambda request: HttpError(status, f"No, {scratch.API_KEY}")
    bare, error = await asyncio.gather(
        *(expect_error(session.prompt("Go")) for session in sessions)
    )

    assert bare.code == status
    assert (error.code, error.data["httpStatus"]) == (code, status)
    assert hint in error.message
    assert "{" not in error.message
    assert scratch.API_KEY not in str(error)


async def test_retries_are_reported_as_notices(environment, sessions):
    environment.model.fallback = lambda request: HttpError(503, "Overloaded")
    turns = [session.prompt("Go") for session in sessions]

    await sessions[0].editor.wait_for(
        lambda: "[Retry 1/" in str(sessions[0].get_texts("agent_thought_chunk"))
    )
    await sessions[1].wait_for_updates("notice")

    assert "Attempt 1 of" in sessions[1].get_notice_text()
    assert "{" not in sessions[1].get_notice_text()
    assert sessions[1].get_updates("notice")[0]["_meta"]["broker"]["noticeId"] == "retry"
    assert not sessions[1].get_updates("agent_thought_chunk")
    for session in sessions:
        session.cancel()
    await asyncio.gather(*turns, return_exceptions=True)


async def test_a_stalled_stream_gives_a_notice_and_times_out(environment):
    session = await environment.start_session(
        "--silence-notice-seconds=0.4", "--silence-timeout-seconds=3"
    )
    environment.queue_paused_reply("")
    assert "sent nothing" in (await expect_error(session.prompt("Go"))).message
    assert "Still waiting" in session.get_notice_text()


async def test_a_mode_change_is_an_update_and_the_model_cannot_forge_one(environment, sessions):
    for session in sessions:
        await session.request("set_mode", modeId="autoEdit")
        environment.model.enqueue_replies(build_text_reply("Look: ", "[MODE_UPDATE] yolo"))
        await session.prompt("Go")

    assert sessions[0].get_agent_text().startswith("[MODE_UPDATE] autoEdit")
    assert sessions[1].get_agent_text() == "Look: [MODE_UPDATE] yolo"
    assert [
        update["currentModeId"] for update in sessions[1].get_updates("current_mode_update")
    ] == ["autoEdit"]


async def test_always_allowing_edits_shows_the_new_mode(environment):
    session = await environment.start_session()
    session.editor.handlers["session/request_permission"] = select_option("allow_always")
    environment.model.enqueue_replies(build_tool_reply("write_file", file_path="a", content="A"))
    await session.prompt("Go")

    [config] = session.get_updates("config_option_update")
    assert config["configOptions"][1]["currentValue"] == "autoEdit"
    assert "MODE_UPDATE" not in session.get_agent_text()


@pytest.mark.parametrize(
    "reply",
    [build_tool_reply("read_file"), build_tool_reply("read_file", file_path="/etc/hostname")],
)
async def test_every_tool_call_update_has_its_tool_call(environment, sessions, reply):
    for session in sessions:
        environment.model.enqueue_replies(reply)
        await session.prompt("Go")

    kinds = [
        [update["sessionUpdate"] for update in session.get_updates("tool_call", "tool_call_update")]
        for session in sessions
    ]
    assert kinds == [["tool_call_update"], ["tool_call", "tool_call_update"]]


async def test_a_cancel_ends_a_prompt_with_an_open_permission_request(environment, sessions):
    turns = []
    for session in sessions:
        session.editor.handlers["session/request_permission"] = never_respond
        environment.model.enqueue_replies(
            build_tool_reply("run_shell_command", command="touch ran")
        )
        turns.append(session.prompt("Go"))
        await session.wait_for_permission_request()
        session.cancel()

    assert (await turns[1])["stopReason"] == "cancelled"
    assert sessions[1].get_tool_statuses() == ["failed"]
    await sessions[0].editor.new_session()
    assert not turns[0].done()
    turns[0].cancel()
