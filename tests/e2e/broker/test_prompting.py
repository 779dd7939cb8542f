"""An editor's turn on the real Gemini CLI."""

import asyncio
import base64
import re

import acp
import pytest
from acp.schema import RequestPermissionResponse, TextContentBlock

from acp_clients.demo.model import build_chunk, build_text_reply, build_tool_reply
from tests.support.editor import FILE_CAPABILITIES, expect_error, never_respond, select_option
from tests.support.environment import wait_for_exit, write_file
from tests.support.programs import BROKER


@pytest.mark.parametrize("flags", [[], ["--no-daemon"]])
async def test_pick_a_model_stream_a_turn_and_approve_an_edit(environment, flags):
    file = write_file(environment.project / "a.txt", "old\n")
    session = await environment.start_session(*flags, capabilities=FILE_CAPABILITIES)
    model = session.open_response["models"]["availableModels"][-1]["modelId"]
    await session.request("set_config_option", configId="model", value=model)
    environment.model.enqueue_replies(
        [
            build_chunk({"text": "Editing. "}),
            *build_tool_reply("write_file", file_path=str(file), content="new\n"),
        ],
        build_text_reply("All ", "done."),
    )

    result = await session.prompt("Change it")

    assert result["stopReason"] == "end_turn"
    assert session.get_texts() == ["Editing. ", "All ", "done."]
    assert environment.get_last_request().model == model
    [permission_request] = session.editor.get_calls("session/request_permission")
    assert permission_request["toolCall"]["content"][0]["newText"] == "new\n"
    assert [params["content"] for params in session.editor.get_calls("fs/write_text_file")] == [
        "new\n"
    ]
    assert (file.read_text(), session.get_tool_statuses()) == ("new\n", ["completed"])


async def test_a_rejected_edit_is_not_made(environment):
    file = write_file(environment.project / "a.txt", "old\n")
    session = await environment.start_session()
    session.editor.handlers["session/request_permission"] = select_option("reject_once")
    environment.model.enqueue_replies(
        build_tool_reply("write_file", file_path=str(file), content="new\n")
    )
    await session.prompt("Change it")
    assert (file.read_text(), session.get_tool_statuses()) == ("old\n", ["failed"])


async def test_text_image_audio_and_resource_each_reach_the_model(environment):
    session = await environment.start_session()
    data = base64.b64encode(b"bytes").decode()
    await session.prompt(
        "Look",
        {"type": "image", "mimeType": "image/png", "data": data},
        {"type": "audio", "mimeType": "audio/wav", "data": data},
    )
    inline_data = [
        part["inlineData"]
        for part in environment.get_last_request().get_parts()
        if "inlineData" in part
    ]
    assert inline_data == [
        {"mimeType": "image/png", "data": data},
        {"mimeType": "audio/wav", "data": data},
    ]
    await session.prompt(
        {"type": "resource", "resource": {"uri": "file:///x.py", "text": "unsaved = 1"}}
    )
    assert "unsaved = 1" in environment.get_last_request().get_text()


async def test_sessions_in_a_shared_process_are_isolated(environment):
    def build_reply(request):
        if "functionResponse" in request.get_parts()[-1]:
            return build_text_reply("wrote ", re.search(r"name-\d", request.get_text())[0])
        name = request.get_parts()[-1]["text"]
        return build_tool_reply(
            "write_file", file_path=str(environment.project / name), content=name
        )

    environment.model.fallback = build_reply
    with_files, without_files = (
        await environment.start_editor(capabilities=FILE_CAPABILITIES),
        await environment.start_editor(),
    )
    sessions = [await editor.new_session() for editor in (with_files, without_files) * 2]

    await asyncio.gather(*(session.prompt(f"name-{n}") for n, session in enumerate(sessions)))

    assert len({session.pid for session in sessions}) == 1
    for n, session in enumerate(sessions):
        assert session.get_agent_text() == f"wrote name-{n}"
        assert (environment.project / f"name-{n}").read_text() == f"name-{n}"
    for editor in (with_files, without_files):
        received_ids = {
            message["params"]["sessionId"] for message in editor.received if "params" in message
        }
        assert received_ids == {session.id for session in sessions if session.editor is editor}
    assert len(with_files.get_calls("fs/write_text_file")) == 2
    assert not without_files.get_calls("fs/write_text_file")


async def test_cancel_ends_the_turn_and_the_session_stays_usable(environment):
    session = await environment.start_session()
    environment.queue_paused_reply("Starting")
    turn = session.prompt("Go")
    await session.wait_for_agent_text("Starting")
    session.cancel()
    assert (await turn)["stopReason"] == "cancelled"
    assert (await session.prompt("Again"))["stopReason"] == "end_turn"
    assert session.get_agent_text() == "StartingScripted reply."


async def test_a_cancel_in_the_same_write_as_its_prompt_is_not_lost(environment):
    session = await environment.start_session()
    environment.queue_paused_reply("")
    turn = session.prompt("Go")
    session.cancel()
    assert (await turn)["stopReason"] == "cancelled"


async def test_cancel_request_ends_a_prompt_and_cancels_its_permission_request(environment):
    session = await environment.start_session()
    editor = session.editor
    editor.handlers["session/request_permission"] = never_respond
    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command="touch ran"))
    turn = session.prompt("Go", request_id="mine")
    await session.wait_for_permission_request()
    editor.notify("$/cancel_request", {"requestId": "mine"})
    assert (await expect_error(turn)).code == -32800
    [permission_request] = [
        message
        for message in editor.received
        if message.get("method") == "session/request_permission"
    ]
    assert await editor.wait_for(lambda: editor.get_calls("$/cancel_request")) == [
        {"requestId": permission_request["id"]}
    ]
    await session.prompt("Next")
    assert not (environment.project / "ran").exists()


@pytest.mark.parametrize("exit_method", ["quit", "kill", "close"])
async def test_the_turn_and_its_command_stop_after_the_last_client_detaches(
    environment, exit_method
):
    session = await environment.start_session("--yolo")
    environment.model.enqueue_replies(
        build_tool_reply(
            "run_shell_command", command="echo $$ > pid.tmp; mv pid.tmp pid; sleep 60; touch ran"
        )
    )
    turn = session.prompt("Go")
    shell_pid = int((await environment.wait_for_file("pid")).read_text())
    if exit_method == "close":
        await session.request("close")
        assert (await expect_error(session.prompt("More"))).code == -32002
    elif exit_method == "kill":
        session.editor.process.kill()
    await session.editor.quit()
    await asyncio.gather(turn, return_exceptions=True)
    await wait_for_exit(shell_pid)
    assert not (environment.project / "ran").exists()
    assert len(environment.model.requests) == 1


async def test_the_clients_mcp_server_is_used_and_ends_with_the_session(environment):
    session = await (await environment.start_editor()).new_session(
        mcpServers=[environment.describe_mcp_server()]
    )
    environment.model.enqueue_replies(build_tool_reply("mcp_probe_pid"))
    await session.prompt("Ask the server")
    pid = int(
        re.search(r"server pid (\d+)", str(environment.get_last_request().get_parts()[-1]))[1]
    )
    await session.request("close")
    await wait_for_exit(pid)
    assert [child["pid"] for child in environment.get_daemon_status()["children"]] == [session.pid]


async def test_geminis_flags_pass_through(environment):
    session = await environment.start_session("-m", "my-own-model", "--approval-mode", "auto_edit")
    assert [option["currentValue"] for option in session.open_response["configOptions"]] == [
        "my-own-model",
        "autoEdit",
    ]
    await session.prompt("Hi")
    assert environment.get_last_request().model == "my-own-model"
    error = await expect_error(environment.start_session("--no-such-flag"))
    assert "Unknown argument" in error.message


async def test_the_official_python_sdk_completes_a_turn(environment):
    updates = []

    class Client:
        async def session_update(self, session_id, update, **kwargs):
            updates.append(update)

        async def request_permission(self, options, **kwargs):
            allow_option = next(option for option in options if option.kind == "allow_once")
            return RequestPermissionResponse(
                outcome={"outcome": "selected", "optionId": allow_option.option_id}
            )

    environment.model.enqueue_replies(
        build_tool_reply("write_file", file_path=str(environment.project / "b"), content="B")
    )
    spawned = acp.spawn_agent_process(
        Client(), BROKER, "--acp", env=environment.env, cwd=environment.project
    )
    async with spawned as (agent, _):
        await agent.initialize(protocol_version=1)
        session = await agent.new_session(cwd=str(environment.project), mcp_servers=[])
        result = await agent.prompt(
            session_id=session.session_id, prompt=[TextContentBlock(type="text", text="Hi")]
        )
    assert result.stop_reason == "end_turn"
    assert [
        update.content.text for update in updates if update.session_update == "agent_message_chunk"
    ] == ["Scripted reply."]
    assert (environment.project / "b").read_text() == "B"
