"""ACP v2 clients. The editor validates every message against the v2 schema."""

import base64
import json
from pathlib import Path

from acp_clients.demo.model import HttpError, build_text_reply, build_tool_reply
from tests.support.editor import expect_error
from tests.support.programs import BROKER

INITIALIZE = {
    "protocolVersion": 2,
    "info": {"name": "test-editor", "version": "1"},
    "capabilities": {"session": {"rewind": {}}},
}
REPLAY = {"type": "start"}


async def start_editor(environment):
    editor = await environment.start_editor(initialize=False)
    assert (await editor.request("initialize", INITIALIZE))["protocolVersion"] == 2
    return editor


def get_states(session):
    return [item.get("stopReason", item["state"]) for item in session.get_updates("state_update")]


async def wait_for_stop(session, count):
    def list_stops():
        return [item for item in session.get_updates("state_update") if "stopReason" in item]

    await session.editor.wait_for(lambda: len(list_stops()) >= count)
    return list_stops()[count - 1]


def test_the_official_sdk_completes_a_turn(environment):
    process = environment.run("node", str(Path(__file__).with_name("sdk_v2_client.mjs")), BROKER)
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    by_kind = {update["sessionUpdate"]: update for update in result["updates"]}
    assert by_kind["user_message_chunk"]["messageId"] == result["messageId"]
    assert by_kind["agent_message_chunk"]["content"]["text"] == "Scripted reply."
    assert by_kind["state_update"]["stopReason"] == "end_turn"


async def test_a_v1_and_a_v2_client_share_a_session(environment):
    v1 = await environment.start_session()
    await v1.prompt("one")
    editor = await start_editor(environment)
    v2 = await editor.open_session(v1.id, "resume", replayFrom=REPLAY)
    assert v2.open_response["availableCommands"]
    response_index = max(index for index, item in enumerate(editor.received) if "result" in item)
    preceding = editor.received[response_index - 3 : response_index]
    kinds = [message["params"]["update"]["sessionUpdate"] for message in preceding]
    assert kinds == ["replay_complete", "state_update", "session_info_update"]
    assert [item["content"] for item in v2.get_updates("user_message", "agent_message")] == [[], []]

    environment.model.enqueue_replies(
        build_tool_reply("write_file", file_path="a.txt", content="text\n"),
        build_tool_reply("run_shell_command", command="cat a.txt; touch b.txt"),
        build_text_reply("Done."),
    )
    await v2.prompt("two")
    await wait_for_stop(v2, 1)
    await v1.prompt("three")
    await wait_for_stop(v2, 2)

    permission_states = ["requires_action", "running"]
    assert get_states(v2) == [
        "idle",
        "running",
        *permission_states * 2,
        "end_turn",
        "running",
        "end_turn",
    ]
    assert v2.get_texts("user_message_chunk") == ["one", "two", "three"]
    assert v1.get_texts("user_message_chunk") == ["two"]
    assert v2.get_agent_text() == v1.get_agent_text()
    assert v2.get_tool_statuses() == v1.get_tool_statuses() == ["completed", "completed"]
    [diff] = editor.get_calls("session/request_permission")[0]["subject"]["toolCall"]["content"]
    assert diff["patch"]["text"].endswith("@@ -0,0 +1,1 @@\n+text\n")
    chunks = v2.get_updates("terminal_output_chunk")
    assert b"text" in b"".join(base64.b64decode(chunk["data"]) for chunk in chunks)
    assert v2.get_updates("terminal_update")[-1]["exitStatus"] == {"exitCode": 0}


async def test_cancel_failure_and_close_end_in_idle(environment):
    session = await (await start_editor(environment)).new_session()
    environment.queue_paused_reply("first")
    await session.prompt("one")
    await session.wait_for_agent_text("first")
    queued = session.prompt("two")
    session.cancel()
    assert (await expect_error(queued)).code == -32800
    await wait_for_stop(session, 1)

    environment.model.enqueue_replies(HttpError(400, "scripted failure"))
    await session.prompt("three")
    assert "scripted failure" in (await wait_for_stop(session, 2))["error"]["message"]

    environment.queue_paused_reply("last")
    await session.prompt("four")
    await session.request("close")
    assert get_states(session)[1::2] == ["cancelled", "error", "cancelled"]
    assert session.get_texts("user_message_chunk") == ["one", "three", "four"]


async def test_an_idempotency_key_survives_a_restart(faulty_environment):
    session = await (await start_editor(faulty_environment)).new_session()
    first, second = (session.prompt("one", idempotencyKey="key") for _ in range(2))
    assert await first == await second
    await wait_for_stop(session, 1)
    faulty_environment.run_cli("daemon", "stop")

    editor = await start_editor(faulty_environment)
    resumed = await editor.open_session(session.id, "resume")
    assert await resumed.prompt("one", idempotencyKey="key") == await first
    assert await resumed.prompt("two", idempotencyKey="other") != await first
    await wait_for_stop(resumed, 1)
    [info] = (await editor.request("session/list"))["sessions"]
    assert info["_meta"]["broker"]["prompts"] == 2


async def test_invalid_requests_name_their_cause(faulty_environment):
    editor = await start_editor(faulty_environment)
    session = await editor.new_session()
    cwd_params, session_params = {"cwd": editor.cwd}, {"sessionId": session.id}
    prompt = {**session_params, "prompt": [{"type": "text", "text": "x"}]}
    relative_server = {"type": "stdio", "name": "x", "command": "x"}
    server = {**relative_server, "command": "/bin/true"}
    for method, params, code, text in [
        ("session/new", {**cwd_params, "mcpServers": [server, server]}, -32602, "same name"),
        ("initialize", INITIALIZE, -32600, "repeated"),
        ("initialize", {"protocolVersion": 0}, -32022, "version"),
        ("session/new", {**cwd_params, "configOptions": [{"configId": "x"}]}, -32602, "[0].type"),
        ("session/load", cwd_params | session_params, -32601, "session/load"),
        (
            "session/new",
            {**cwd_params, "mcpServers": [{"type": "sse"}]},
            -32602,
            "mcpServers[0].type",
        ),
        ("session/new", {**cwd_params, "mcpServers": [relative_server]}, -32602, "absolute"),
        (
            "session/resume",
            {**cwd_params, **session_params, "replayFrom": {"type": "x"}},
            -32602,
            "replayFrom",
        ),
        ("session/resume", {**cwd_params, "sessionId": "unknown"}, -32002, "Session not found"),
        ("session/prompt", {**prompt, "idempotencyKey": ""}, -32602, "idempotencyKey"),
        ("session/fork", {**cwd_params, **session_params, "cursorId": "x"}, -32602, "cursorId"),
        ("session/rewind", {**session_params, "cursorId": "x"}, -32602, "cursorId"),
    ]:
        error = await expect_error(editor.request(method, params))
        assert (error.code, text in error.message) == (code, True), (method, error)
    await editor.send_bytes(b'{"jsonrpc": "2.0", "id": null, "method": "session/list"}\n')
    [response] = await editor.wait_for(
        lambda: [message for message in editor.received if message.get("id", 0) is None]
    )
    assert response["error"]["code"] == -32600


async def test_fork_and_rewind_use_a_cursor(environment):
    editor = await start_editor(environment)
    session = await editor.new_session()
    for count, text in enumerate(("apple", "banana"), 1):
        await session.prompt(text)
        await wait_for_stop(session, count)
    cursors = session.get_updates("cursor_update")
    assert [cursor["anchor"]["position"] for cursor in cursors] == ["before", "after"] * 2
    cursor_id = cursors[2]["cursorId"]

    for cursor, prompt_count in zip(cursors, (0, 1, 1, 2), strict=True):
        fork = await editor.open_session(session.id, "fork", cursorId=cursor["cursorId"])
        await editor.open_session(fork.id, "resume", replayFrom=REPLAY)
        assert fork.get_texts("user_message_chunk") == ["apple", "banana"][:prompt_count]

    environment.queue_paused_reply("paused")
    await session.prompt("cherry")
    await session.wait_for_agent_text("paused")
    await session.request("rewind", cursorId=cursor_id)
    idle, rewound = session.get_updates("state_update", "session_rewound")[-2:]
    assert (idle["stopReason"], rewound["cursorId"]) == ("cancelled", cursor_id)
    assert (await expect_error(session.request("rewind", cursorId=cursor_id))).code == -32602

    await session.prompt("date")
    await wait_for_stop(session, 4)
    history = environment.get_last_request().get_text("user")
    assert [word in history for word in ("apple", "banana", "cherry")] == [True, False, False]

    command = await session.prompt("/diff")
    await wait_for_stop(session, 5)
    assert session.get_updates("user_message_chunk")[-1]["messageId"] == command["messageId"]


async def test_cancelling_one_command_lets_the_turn_continue(environment):
    session = await (await start_editor(environment)).new_session()
    command = "touch started; sleep 600"
    environment.model.enqueue_replies(
        build_tool_reply("run_shell_command", command=command), build_text_reply("Continued")
    )
    await session.prompt("Run")
    await environment.wait_for_file("started")
    [call] = await session.editor.wait_for(
        lambda: [item for item in session.get_updates("tool_call_update") if "capabilities" in item]
    )
    params = {"sessionId": session.id, "toolCallId": call["toolCallId"]}

    await session.editor.request("tool_call/cancel", params)

    assert (await wait_for_stop(session, 1))["stopReason"] == "end_turn"
    assert session.get_tool_statuses() == ["cancelled"]
    assert "cancelled by user" in str(environment.get_last_request().get_parts()[-1])
    assert (await expect_error(session.editor.request("tool_call/cancel", params))).code == -32602
