"""How each front end reports live command output, exit codes and denials."""

import re

import pytest

from acp_clients.chat.screen import Screen
from acp_clients.cli.markdown import format_markdown
from acp_clients.exec.events import REDACTION_WARNING, EventEmitter
from acp_clients.lsp.workspace_session import ActionTurn
from acp_server.protocol.content import (
    AGENT_CHUNK,
    TURN_NOTIFICATION,
    build_text_chunk,
    build_text_content,
)
from acp_server.redaction import REDACTED, OutputRedactor

TOOL_CALL = {
    "sessionUpdate": "tool_call",
    "toolCallId": "1",
    "name": "run_shell_command",
    "title": "make",
    "kind": "execute",
    "status": "pending",
    "rawInput": {"command": "make"},
}
OUTPUT = "\n".join(f"line {number}" for number in range(1, 9))


def build_update(**fields):
    return {"sessionUpdate": "tool_call_update", "toolCallId": "1", **fields}


FAILED_COMMAND = [
    build_text_chunk(AGENT_CHUNK, "Building."),
    TOOL_CALL,
    build_update(status="in_progress", content=[build_text_content("line 1")]),
    build_update(content=[build_text_content(OUTPUT)]),
    build_update(status="failed", rawOutput={"exitCode": 2}),
    build_update(status="failed"),
    build_text_chunk(AGENT_CHUNK, "It failed."),
]
DENIAL = build_update(
    status="failed", content=[build_text_content("Rule 7")], _meta={"broker": {"denied": True}}
)


def emit_events(updates, error=None):
    events = []
    emitter = EventEmitter(OutputRedactor({}), events.append)
    for update in updates:
        emitter.handle_update(update)
    emitter.finish_run("success", 0, error)
    return events


def render_screen(updates):
    output = []
    screen = Screen(output.append)
    for update in [*updates, {"sessionUpdate": TURN_NOTIFICATION, "state": "ended"}]:
        screen.handle_update(update)
    text = re.sub(r"\x1b\[[\d;]*m", "", "".join(output))
    return [line.strip() for line in text.splitlines() if line.strip()]


def test_exec_reports_a_command_once_with_arguments_and_exit_code():
    identity = {"id": "1", "name": "run_shell_command", "target": "make"}
    assert [event for event in emit_events(FAILED_COMMAND) if "id" in event] == [
        {"type": "tool_call", **identity, "args": {"command": "make"}, "sideEffect": "shell"},
        {
            "type": "tool_result",
            **identity,
            "status": "error",
            "exitCode": 2,
            "output": OUTPUT,
            "truncated": False,
            "changedFiles": [],
        },
    ]


def test_exec_reports_a_denial_once():
    events = emit_events([TOOL_CALL, DENIAL, DENIAL])
    assert [event["reason"] for event in events if event.get("action") == "deny"] == ["Rule 7"]


def test_exec_redacts_arguments_by_key_name_and_warns_once():
    arguments = {"password": "a", "token": "b", "args": ["-v"], "content": "max_token=1000000"}
    call, warning, _ = emit_events([TOOL_CALL | {"rawInput": arguments}])
    assert call["args"] == arguments | {"password": REDACTED, "token": REDACTED}
    assert warning == {"type": "warning", "message": REDACTION_WARNING}


def test_exec_warns_before_a_redacted_error():
    warning, error, _ = emit_events([], {"message": "AIza" + "x" * 35})
    assert (warning["message"], error["message"]) == (REDACTION_WARNING, REDACTED)


def test_chat_prints_exit_code_and_output_tail_once():
    assert render_screen(FAILED_COMMAND) == [
        "Building.",
        "✗ Run make (exit code 2)",
        "… 3 earlier lines",
        *OUTPUT.splitlines()[3:],
        "It failed.",
    ]


def test_chat_prints_a_denial():
    assert render_screen([TOOL_CALL, DENIAL]) == ["✗ Run make (denied)", "Rule 7"]


@pytest.mark.parametrize("is_own_turn", [True, False])
def test_lsp_reports_progress_once_and_ignores_other_turns(is_own_turn):
    progress = []
    turn = ActionTurn(None, progress.append)
    prompt_id = turn.tracker.prompt_id if is_own_turn else "other"
    turn.handle_update(
        {"sessionUpdate": TURN_NOTIFICATION, "state": "started", "promptId": prompt_id}
    )
    for update in FAILED_COMMAND:
        turn.handle_update(update)
    expected = (["make"], "Building.\n\nIt failed.") if is_own_turn else ([], "")
    assert (progress, turn.get_reply()) == expected


def test_markdown_shows_the_final_state_of_a_call():
    markdown = format_markdown({"sessionId": "s", "cwd": "/", "updatedAt": "now"}, FAILED_COMMAND)
    assert markdown.endswith(
        f"## Gemini\n\nBuilding.\n\n**Tool:** make (failed, exit code 2)\n\n```\n{OUTPUT}\n```"
        "\n\nIt failed."
    )
