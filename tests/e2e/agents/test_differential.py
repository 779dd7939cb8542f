"""The same scripted scenario gives the same transcript with and without the broker."""

import asyncio
import json
import re

import pytest

from acp_server.protocol.transcript import Transcript
from tests.support.agent_model import Pause, ToolCall
from tests.support.editor import build_text_block
from tests.support.other_agents import FULL_CAPABILITIES, install_agent, start_direct_editor

_QUESTION = {
    "question": "Which color?",
    "header": "Color",
    "multiSelect": False,
    "options": [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cold"}],
}
_ESCALATION = {"sandbox_permissions": "require_escalated", "justification": "For the test"}
_GENERATED_ID = re.compile(
    r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|\ba[0-9a-f]{16}\b|PGID: \d+"
)


def build_scripts(name, project):
    path, command = str(project / "new.txt"), "echo $((6 * 7)); touch made.txt"
    return {
        "claude": {
            "Edit it": [ToolCall("Write", {"file_path": path, "content": "new\n"})],
            "Run it": [ToolCall("Bash", {"command": command})],
            "Ask me": [ToolCall("AskUserQuestion", {"questions": [_QUESTION]})],
            "Delegate it": [
                ToolCall(
                    "Agent",
                    {"description": "Helper", "prompt": "Child task", "run_in_background": False},
                )
            ],
            "Child task": [ToolCall("Bash", {"command": "touch child.txt"}), "Child's result."],
        },
        "codex": {
            "Run it": [ToolCall("exec_command", {"cmd": command, "login": False, **_ESCALATION})],
            "Plan it": ["<proposed_plan>\n# Plan\n\nFirst step\n</proposed_plan>"],
        },
        "qwen": {
            "Edit it": [ToolCall("write_file", {"file_path": path, "content": "new\n"})],
            "Run it": [ToolCall("run_shell_command", {"command": command})],
        },
    }[name]


async def fill_form(params):
    key = next(iter(params["requestedSchema"]["properties"]))
    return {"action": "accept", "content": {key: "Blue"}}


async def run_scenario(name, editor, model, project):
    """Returns the session and the responses."""
    model.scripts |= build_scripts(name, project)
    editor.handlers["elicitation/create"] = fill_form
    session = await editor.new_session()
    mode = "read-only" if name == "codex" else "default"
    await session.request("set_config_option", configId="mode", value=mode)
    prompts = [text for text in model.scripts if text not in ("Child task", "Plan it", "Wait")]
    responses = [await session.prompt(text) for text in prompts]
    if name != "qwen":
        model.scripts["Wait"] = [pause := Pause()]
        response = session.prompt("Wait")
        await asyncio.to_thread(pause.started.wait, 60)
        steering = {"sessionId": session.id, "prompt": [build_text_block("Also this")]}
        responses.append(await editor.request("_session/steering", steering))
        pause.resumed.set()
        responses += [await response, await session.prompt("/compact")]
    if name == "codex":
        await session.request("set_config_option", configId="collaboration_mode", value="plan")
        responses.append(await session.prompt("Plan it"))
    for path in project.glob("*.txt"):
        path.unlink()
    return session, responses


def describe_item(item):
    """Returns the client-visible fields of a transcript item."""
    if item["type"] != "tool_call":
        return item
    call, content = item["call"], item["call"].get("content") or []
    meta = {key: value for key, value in call.get("_meta", {}).items() if "terminal" not in key}
    # A command's live output and exit status are compared separately.
    is_command = "terminal_info" in call.get("_meta", {})
    return call | {"_meta": meta, "content": None if is_command else content}


def summarize_session(session, responses):
    editor = session.editor
    notifications = editor.get_calls("session/update")
    updates_by_session = {}
    for params in notifications:
        # The broker echoes a steering prompt, so that it is stored and all clients see it.
        if params["update"]["sessionUpdate"] != "user_message_chunk":
            updates_by_session.setdefault(params["sessionId"], []).append(params["update"])
    metas = [params["update"].get("_meta") or {} for params in notifications]
    summary = {
        "responses": responses,
        "transcripts": [
            [
                describe_item(item)
                for turn in Transcript(updates).to_json()["turns"]
                for item in turn["items"]
                # The broker's message ids group Qwen's empty chunks differently.
                if item.get("content") != [build_text_block("")]
            ]
            for updates in updates_by_session.values()
        ],
        "output": "".join(meta.get("terminal_output", {}).get("data", "") for meta in metas),
        "exit_codes": {
            str(meta["terminal_exit"]["exit_code"]) for meta in metas if "terminal_exit" in meta
        },
        "permissions": [
            (params["sessionId"] == session.id, params["toolCall"].get("title"), params["options"])
            for params in editor.get_calls("session/request_permission")
        ],
        "elicitations": editor.get_calls("elicitation/create"),
        "options": [
            item for item in session.open_response["configOptions"] if item["id"] != "agent"
        ],
    }
    return normalize_value(summary)


def normalize_value(value):
    """Removes generated ids, times, and the usage of auxiliary requests."""
    if isinstance(value, dict):
        return {
            key: normalize_value(item)
            for key, item in value.items()
            if not re.search(
                r"^messageId$|^pid$|^model_usage$|[Dd]uration|Ms$|At$|[Tt]imestamp", key
            )
        }
    if isinstance(value, list | tuple | set):
        return [normalize_value(item) for item in value]
    return _GENERATED_ID.sub("ID", value) if isinstance(value, str) else value


@pytest.mark.parametrize("name", ["claude", "codex", "qwen"])
async def test_an_agent_behaves_as_it_does_without_the_broker(environment, agent_model, name):
    install_agent(environment, name, agent_model)
    direct_editor = await start_direct_editor(environment, name)
    expected = summarize_session(
        *await run_scenario(name, direct_editor, agent_model, environment.project)
    )
    await direct_editor.quit()
    brokered_editor = await environment.start_editor(
        "--agent", name, capabilities=FULL_CAPABILITIES
    )
    session, responses = await run_scenario(name, brokered_editor, agent_model, environment.project)

    assert summarize_session(session, responses) == expected
    assert expected["permissions"]
    assert "42" in json.dumps([expected["output"], expected["transcripts"]])
    if name == "claude":
        assert (len(expected["transcripts"]), len(expected["elicitations"])) == (2, 1)
    if name != "qwen":
        assert "compaction_update" in json.dumps(expected["transcripts"])
    if name == "codex":
        assert "plan_update" in json.dumps(expected["transcripts"])
