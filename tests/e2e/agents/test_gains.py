"""The broker's features (recovery, rewind, fork, `exec`, panes) on the real agents."""

import json
import sys

import pytest

from tests.e2e.clients.test_worktrees import commit_project
from tests.e2e.protocol.test_v2 import start_editor as start_v2_editor
from tests.e2e.protocol.test_v2 import wait_for_stop
from tests.e2e.undo.helpers import call_broker
from tests.support.agent_model import DEFAULT_REPLY, ToolCall
from tests.support.environment import kill_process, write_file
from tests.support.other_agents import install_agent, set_claude_permissions
from tests.support.programs import MCP_SERVER


def build_command(name, command):
    return {
        "claude": ToolCall("Bash", {"command": command}),
        "codex": ToolCall("exec_command", {"cmd": command, "login": False}),
    }[name]


async def read_context(model, session, prompt):
    """Sends `prompt`, and returns the model request that contains it, as JSON text."""
    model.requests.clear()
    assert (await session.prompt(prompt))["stopReason"] == "end_turn"
    requests = [json.dumps(request) for request in model.requests if request.get("tools")]
    return next(text for text in requests if prompt in text)


@pytest.mark.parametrize("name", ["claude", "codex"])
async def test_a_chosen_agent_has_recovery_review_rewind_and_fork(environment, agent_model, name):
    install_agent(environment, name, agent_model)
    notes = write_file(environment.project / "notes.txt", "old\n")
    environment.run("git", "init", "-q")
    agent_model.scripts["Second prompt"] = [build_command(name, "echo new | tee notes.txt")]
    session = await environment.start_session()
    await session.request("set_config_option", configId="agent", value=name)
    if name == "codex":  # Its sandbox does not start in every container.
        await session.request("set_mode", modeId="agent-full-access")

    # The agent has stored nothing yet, so it cannot resume.
    await kill_process(environment.run_cli_json("ps")[0]["pid"])
    await session.prompt("First prompt")
    await session.prompt("Second prompt")

    [change] = (await call_broker(session, "changes"))["files"]
    assert (change["path"], notes.read_text()) == (str(notes), "new\n")
    assert "new" in session.get_updates("tool_call_update")[-1]["content"][-1]["content"]["text"]
    [entry] = environment.run_cli_json("ps")  # The agent's own record of it is not listed.
    assert (entry["tool"], entry["session_id"]) == (name, session.id)

    await kill_process(environment.get_daemon_status()["pid"])
    session = await (await environment.start_editor()).open_session(session.id)
    assert session.open_response["_meta"]["broker"]["agent"]["name"] == name
    assert "Second prompt" in await read_context(agent_model, session, "Third prompt")

    result = await call_broker(session, "rewind", turnCount=2)
    context = await read_context(agent_model, session, "Fourth prompt")
    assert notes.read_text() == "old\n"
    assert "First prompt" in context
    assert "Second prompt" not in context

    backup = await session.editor.open_session(result["forkId"])
    context = await read_context(agent_model, backup, "Fifth prompt")
    assert "Third prompt" in context
    assert "Fourth prompt" not in context

    fork = await session.editor.open_session(session.id, "fork")
    await call_broker(session, "rewind", turnIndex=0)
    assert "First prompt" not in await read_context(agent_model, session, "Sixth prompt")
    assert "Fourth prompt" in await read_context(agent_model, fork, "Seventh prompt")
    assert name in environment.run_cli("sessions", "list", "Seventh").stdout


async def test_a_subagent_is_a_child_session_in_v2_and_a_tool_call_in_v1(environment, agent_model):
    install_agent(environment, "claude", agent_model)
    task = {"description": "Helper", "prompt": "Child task", "run_in_background": False}
    agent_model.scripts["Delegate"] = [ToolCall("Agent", task)]
    agent_model.scripts["Child task"] = [build_command("claude", "touch child"), "Child's result."]
    editor = await start_v2_editor(environment)
    choice = {"configId": "agent", "type": "id", "value": "claude"}
    session = await editor.new_session(configOptions=[choice])
    v1 = await (await environment.start_editor()).open_session(session.id)

    await session.prompt("Delegate")
    await wait_for_stop(session, 1)
    await v1.wait_for_agent_text(DEFAULT_REPLY)

    child_id = session.get_updates("subagent_update")[0]["sessionId"]
    child_updates = [
        item for item in editor.get_calls("session/update") if item["sessionId"] == child_id
    ]
    assert "Child's result." in str(child_updates)
    assert editor.get_calls("session/request_permission")[0]["sessionId"] == child_id
    assert session.get_updates("session_message")[0]["senderSessionId"] == session.id
    assert v1.editor.get_calls("session/request_permission")[0]["sessionId"] == session.id
    for client in (v1, await (await environment.start_editor()).open_session(session.id)):
        subagent, command = client.get_updates("tool_call")
        assert command["_meta"]["broker"]["parentToolCallId"] == subagent["toolCallId"]
        assert client.get_tool_statuses() == ["completed", "completed"]
        assert "Child's result." in str(client.get_updates("tool_call_update"))
        assert client.get_agent_text() == DEFAULT_REPLY


async def test_exec_restricts_claude_despite_the_users_allow_rules(environment, agent_model):
    install_agent(environment, "claude", agent_model)
    set_claude_permissions(environment, allow=["Bash", "Write", "mcp__probe"])
    servers = {"probe": {"command": sys.executable, "args": [str(MCP_SERVER)]}}
    write_file(environment.home / ".claude.json", json.dumps({"mcpServers": servers}))
    paths = [environment.project / name for name in ("edited", "touched", "by_server")]
    edited, _, by_server = paths
    agent_model.scripts["Change it"] = [
        ToolCall("Write", {"file_path": str(edited), "content": "text"}),
        build_command("claude", "touch touched"),
        ToolCall("mcp__probe__touch", {"name": str(by_server)}),
    ]
    session = await environment.start_session("--agent=claude")
    await session.prompt("Hello")

    for level, expected in (("low", []), ("medium", [edited])):
        result = environment.run_cli("exec", "--resume", session.id, "--auto", level, "Change it")
        assert (result.returncode, result.stdout.strip()) == (0, DEFAULT_REPLY), result.stderr
        assert [path for path in paths if path.exists()] == expected

    await session.prompt("Change it")
    assert all(path.exists() for path in paths)
    assert not session.get_updates("current_mode_update")


@pytest.mark.native
async def test_codex_works_in_exec_a_worktree_and_a_pane(environment, agent_model, terminal):
    install_agent(environment, "codex", agent_model)
    write_file(environment.project / "a.txt", "a\n")
    commit_project(environment)
    escalation = {"sandbox_permissions": "require_escalated", "justification": "For the test"}
    agent_model.scripts["Change it"] = [ToolCall("exec_command", {"cmd": "touch b", **escalation})]
    environment.env["INITIAL_AGENT_MODE"] = "read-only"

    low_level_result = environment.run_cli("exec", "--agent=codex", "Change it")
    flags = ("--agent=codex", "--trust", "--worktree", "--auto", "high", "-o", "json")
    session_id = json.loads(environment.run_cli("exec", *flags, "Change it").stdout)["sessionId"]
    environment.run_cli("worktree", "apply", session_id)

    assert (low_level_result.returncode, "Use --auto high" in low_level_result.stderr) == (2, True)
    assert (environment.project / "b").exists()
    pane = environment.run_cli_json("pane", "spawn", "--backend", "tmux", "--agent=codex", "Hello")
    assert environment.run_cli("pane", "wait", pane["session_id"]).returncode == 0
    assert [entry["tool"] for entry in environment.run_cli_json("ps")] == ["codex"]
    assert DEFAULT_REPLY in environment.run_cli("sessions", "show", pane["session_id"]).stdout
