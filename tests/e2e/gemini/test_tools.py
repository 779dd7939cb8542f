"""Tool calls as an editor sees them: live output, cancels, approvals and processes."""

import json
import re

from acp_clients.demo.model import HttpError, build_text_reply
from tests.e2e.parity.scripting import (
    build_call,
    build_deny_rule,
    build_hook,
    build_reply,
    build_shell_call,
    build_subagent_calls,
    configure_mcp_server,
    enqueue_calls,
    list_tool_results,
    run_calls,
    write_policy,
    write_subagent,
)
from tests.support.editor import (
    FILE_CAPABILITIES,
    NOTICE_CAPABILITIES,
    expect_error,
    never_respond,
    select_option,
)
from tests.support.environment import is_running, wait_for_exit, write_file

TERMINAL_CAPABILITIES = {**NOTICE_CAPABILITIES, "_meta": {"terminal_output": True}}


def build_wait_command(file_name):
    return f"until [ -e {file_name} ]; do sleep 0.02; done"


def list_meta_values(session, key):
    updates = session.get_updates("tool_call", "tool_call_update")
    return [update["_meta"][key] for update in updates if key in update.get("_meta", {})]


def wait_for_output(session, text):
    return session.editor.wait_for(
        lambda: text in str(list_meta_values(session, "terminal_output"))
    )


def list_permission_tool_names(editor):
    return [params["toolCall"]["name"] for params in editor.get_calls("session/request_permission")]


async def test_a_terminal_shows_a_timeout_and_binary_output(environment):
    environment.set_gemini_settings(tools={"shell": {"inactivityTimeout": 2}})
    session = await environment.start_session("--yolo", capabilities=TERMINAL_CAPABILITIES)
    enqueue_calls(
        environment, build_shell_call("sleep 60"), build_shell_call("head -c99 /dev/zero")
    )

    await session.prompt("Go")

    output = str(list_meta_values(session, "terminal_output"))
    assert "exceeded the timeout" in output
    assert "[binary output]" in output


async def test_output_streams_and_survives_a_cancel(environment):
    session = await environment.start_session("--yolo", capabilities=TERMINAL_CAPABILITIES)
    command = f"echo first; {build_wait_command('release')}; echo second; exit 3"
    enqueue_calls(environment, build_shell_call(command))
    turn = session.prompt("Go")
    await wait_for_output(session, "first")
    write_file(environment.project / "release", "")
    await turn

    [call] = session.get_updates("tool_call")
    assert (call["name"], call["rawInput"]) == ("run_shell_command", {"command": command})
    assert list_meta_values(session, "terminal_info") == [{"terminal_id": call["toolCallId"]}]
    chunks = list_meta_values(session, "terminal_output")
    assert "".join(chunk["data"] for chunk in chunks) == "first\nsecond\n"
    assert list_meta_values(session, "terminal_exit")[0]["exit_code"] == 3
    assert "terminal_info" in call["_meta"]
    assert session.get_updates("tool_call_update")[-1]["content"][0]["type"] == "terminal"
    assert session.get_tool_statuses() == ["failed"]

    enqueue_calls(environment, build_shell_call("echo $$ > pid; echo $((6 * 7))nd; sleep 60"))
    turn = session.prompt("Go")
    await wait_for_output(session, "42nd")
    session.cancel()
    assert (await turn)["stopReason"] == "cancelled"
    await wait_for_exit(int((environment.project / "pid").read_text()))

    replayed = await (await environment.start_editor()).open_session(session.id)
    assert "Exit code: 3" in str(replayed.get_updates("tool_call", "tool_call_update"))
    updates = replayed.get_updates("tool_call", "tool_call_update")
    assert "42nd" in str([update["content"] for update in updates if "content" in update][-1])
    await session.prompt("Continue")
    assert "42nd" in str(environment.get_last_request().get_parts())


async def test_independent_calls_run_in_parallel(environment):
    session = await environment.start_session("--yolo")
    barrier = "; ".join(build_wait_command(index) for index in range(6))
    calls = [build_shell_call(f"touch {index}; {barrier}") for index in range(6)]
    environment.model.enqueue_replies(build_reply(*calls))

    await session.prompt("Go")

    assert session.get_tool_statuses() == ["completed"] * 6


async def test_jobs_and_mcp_servers_end_with_their_own_session(environment):
    configure_mcp_server(environment)
    editor = await environment.start_editor("--yolo")
    sessions, pids = [await editor.new_session(), await editor.new_session()], []
    for index, session in enumerate(sessions):
        job = f"({build_wait_command('release')}; touch done{index}; exec sleep 60) >/dev/null 2>&1"
        results = await run_calls(
            environment,
            session,
            build_shell_call(f"{job} & echo job pid $!"),
            build_shell_call(f"echo $$ > {index}.pid; exec sleep 60", is_background=True),
            build_call("mcp_probe_pid"),
        )
        pids.append([int(pid) for pid in re.findall(r"(?:pid|PID:) (\d+)", "".join(results))])
    write_file(environment.project / "release", "")
    await environment.wait_for_file("done0")
    await environment.wait_for_file("done1")

    await sessions[0].request("close")

    assert sessions[0].pid == sessions[1].pid
    for pid in pids[0]:
        await wait_for_exit(pid)
    assert [is_running(pid) for pid in pids[1]] == [True] * 3

    enqueue_calls(environment, build_call("mcp_probe_pid"))
    assert environment.run_cli("exec", "Go", "--auto", "high").returncode == 0
    [result] = list_tool_results([environment.get_last_request()])
    await wait_for_exit(int(re.search(r"pid (\d+)", result)[1]))


async def test_a_subagents_tools_request_permission_and_can_be_cancelled(environment):
    write_subagent(environment)
    session = await environment.start_session()
    for name in ("generalist", "scribe"):
        calls = build_subagent_calls(name, build_shell_call(f"touch {name}"))
        await run_calls(environment, session, *calls)
        assert (environment.project / name).exists()
    assert list_permission_tool_names(session.editor) == ["run_shell_command"] * 2
    assert set(session.get_tool_statuses()) == {"completed"}

    session.editor.handlers["session/request_permission"] = never_respond
    enqueue_calls(environment, *build_subagent_calls("scribe", build_shell_call("touch late"))[:2])
    turn = session.prompt("Go")
    await session.editor.wait_for(lambda: len(list_permission_tool_names(session.editor)) == 3)
    session.cancel()

    assert (await turn)["stopReason"] == "cancelled"
    assert (await session.prompt("Again"))["stopReason"] == "end_turn"
    assert not (environment.project / "late").exists()


async def test_a_subagent_runs_under_an_allow_all_rule(environment):
    write_policy(
        environment.gemini_home / "policies" / "a.toml", {"toolName": "*", "decision": "allow"}
    )
    session = await environment.start_session()

    calls = build_subagent_calls("generalist", build_shell_call("touch ran"))
    await run_calls(environment, session, *calls)

    assert (environment.project / "ran").exists()
    assert not list_permission_tool_names(session.editor)


async def test_hooks_and_deny_messages_apply_in_every_mode(environment):
    hooks = {
        "BeforeTool": [build_hook("echo no reading >&2; exit 2", "read_file")],
        "AfterTool": [build_hook("echo after >> hooks.log")],
        "SessionStart": [build_hook("echo start >> hooks.log")],
    }
    environment.set_gemini_settings(hooks=hooks)
    rule = build_deny_rule("touch", denyMessage="Ask the team first")
    write_policy(environment.gemini_home / "policies" / "a.toml", rule)
    write_file(environment.project / "a.txt", "private text")
    editor = await environment.start_editor()
    calls = [build_call("read_file", file_path="a.txt"), build_call("glob", pattern="*")]

    for mode in ("plan", "default", "autoEdit", "yolo"):
        session = await editor.new_session()
        await session.request("set_mode", modeId=mode)
        assert "no reading" in (await run_calls(environment, session, *calls))[0]

    assert "Ask the team" in (await run_calls(environment, session, build_shell_call("touch a")))[0]
    assert (environment.project / "hooks.log").read_text().split() == ["start", "after"] * 4
    assert "private text" not in str(environment.model.requests)


async def test_read_file_sees_unsaved_text(environment):
    write_file(environment.project / "a.txt", "saved text")
    session = await environment.start_session(capabilities=FILE_CAPABILITIES)

    async def read_buffer(params):
        return {"content": "first unsaved\nsecond unsaved\n"}

    session.editor.handlers["fs/read_text_file"] = read_buffer
    call = build_call("read_file", file_path="a.txt", start_line=2, end_line=2)
    [result] = await run_calls(environment, session, call)

    assert ("second unsaved" in result, "first unsaved" in result) == (True, False)


async def test_rejected_media_is_removed_from_the_history(environment):
    write_file(environment.project / "a.bmp", b"BM" + bytes(64))
    environment.model.fallback = lambda request: (
        HttpError(400, "Unsupported MIME type: image/bmp")
        if "inlineData" in str(request.body["contents"])
        else build_text_reply("Fine.")
    )
    read_image = build_call("read_file", file_path="a.bmp")
    session = await environment.start_session()
    await session.prompt("Earlier")
    enqueue_calls(environment, read_image)
    assert "image/bmp" in (await expect_error(session.prompt("Read"))).message
    assert (await session.prompt("Next"))["stopReason"] == "end_turn"
    await session.request("close")

    for backend in ("acp", "headless"):
        command = ["exec", "Go", "--resume", session.id, "--backend", backend]
        enqueue_calls(environment, read_image)
        assert [environment.run_cli(*command).returncode for _ in range(2)] == [3, 0]
        assert "Earlier" in environment.get_last_request().get_text()


async def test_a_failed_mcp_server_is_named_and_env_values_are_literal(environment):
    environment.set_gemini_settings(mcpServers={"broken": {"command": "no-such-program"}})
    values = ["north$wind7", "${HOME}", "a\\$b", "$$", "C:\\dir\\"]
    server = environment.describe_mcp_server()
    server["env"] = [{"name": f"V{index}", "value": value} for index, value in enumerate(values)]
    session = await (await environment.start_editor("--yolo")).new_session(mcpServers=[server])

    calls = [build_call("mcp_probe_getenv", name=pair["name"]) for pair in server["env"]]
    results = await run_calls(environment, session, *calls)

    outputs = [json.loads(result)["response"]["output"] for result in results]
    assert [re.search(r"V\d=(.*)", output)[1] for output in outputs] == values
    assert session.get_notice_text().count("MCP server broken did not start") == 1
    assert "broken did not start" in environment.run_cli("doctor").stdout


async def test_approvals_apply_to_one_session(environment):
    editor = await environment.start_editor()
    editor.handlers["session/request_permission"] = select_option("allow_always")
    servers = [environment.describe_mcp_server()]
    sessions = [await editor.new_session(mcpServers=servers) for _ in range(2)]
    calls = [
        build_call("mcp_probe_pid"),
        build_shell_call("touch a"),
        build_call("write_file", file_path="b", content="B"),
    ]

    for session in sessions:
        await run_calls(environment, session, *calls, *calls)

    assert sessions[0].pid == sessions[1].pid
    assert (
        list_permission_tool_names(editor)
        == ["mcp_probe_pid", "run_shell_command", "write_file"] * 2
    )


async def test_configuration_changes_during_a_turn_apply_to_their_scope(environment):
    """A mode applies to the next call. Settings and policy files apply to the next session."""
    editor = await environment.start_editor()
    session, other = await editor.new_session(), await editor.new_session()
    resume = environment.queue_paused_reply(
        "Wait", final_chunks=build_reply(build_shell_call("touch a"))
    )
    turn = session.prompt("Go")
    await session.wait_for_agent_text("Wait")
    first_model = environment.get_last_request().model

    await session.request("set_mode", modeId="yolo")
    await other.request("set_model", modelId="gemini-2.5-pro")
    write_policy(environment.gemini_home / "policies" / "a.toml", build_deny_rule("touch"))
    resume()
    await turn

    assert ((environment.project / "a").exists(), list_permission_tool_names(editor)) == (True, [])
    assert environment.get_last_request().model == first_model
    [result] = await run_calls(environment, await editor.new_session(), build_shell_call("touch b"))
    assert "denied by policy" in result
    environment.set_gemini_settings(tools={"exclude": ["glob"]})
    [result] = await run_calls(
        environment, await editor.new_session(), build_call("glob", pattern="*")
    )
    assert "not found" in result
