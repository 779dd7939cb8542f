"""Reads ACP content and tool calls, and formats them as plain text. No I/O."""

from acp_server.diff import format_hunks
from acp_server.protocol.content import Json, get_chunk_text, get_nested

_STOP_MESSAGES = {
    "end_turn": "",
    "refusal": "The model declined to answer.",
    "max_tokens": "The reply reached its length limit.",
    "max_turn_requests": "The turn reached its step limit.",
    "cancelled": "The turn was cancelled.",
}


def describe_stop_reason(result: Json) -> str:
    """Describes a prompt result or an end marker. Returns "" if the turn ended normally."""
    reason = result.get("stopReason") or ""
    return str(get_nested(result, "error", "message") or _STOP_MESSAGES.get(reason, reason))


def format_block(block: Json) -> str:
    """Returns a text block's text, or a bracketed placeholder for another content block."""
    if block["type"] == "text":
        return str(block["text"])
    return f"[{block.get('uri') or get_nested(block, 'resource', 'uri') or block['type']}]"


def format_notice(notice: Json) -> str:
    return f"{notice['title']} {notice.get('description') or ''}".rstrip()


def format_diff(diff: Json) -> str:
    """Returns a tool call's `diff` content as a unified diff."""
    old, new = (str(diff.get(key) or "").replace("\r\n", "\n") for key in ("oldText", "newText"))
    hunks = format_hunks(old, new).removesuffix("\n")
    return f"--- {diff['path']}\n+++ {diff['path']}\n{hunks}" if hunks else ""


def get_tool_name(call: Json) -> str:
    return str(call.get("name") or get_nested(call, "_meta", "broker", "tool") or call.get("title"))


def get_tool_target(call: Json) -> str | None:
    """Returns the command or path of `call`, or else its title if that is not the tool's name."""
    arguments = (get_nested(call, "rawInput", key) for key in ("command", "file_path", "dir_path"))
    paths = (location["path"] for location in call.get("locations") or [])
    title = call.get("title") if call.get("title") != get_tool_name(call) else None
    return next((text for text in (*arguments, *paths, title) if isinstance(text, str)), None)


def get_tool_output(call: Json) -> str:
    return "\n".join(filter(None, map(get_chunk_text, call.get("content") or [])))


def get_exit_code(call: Json) -> int | None:
    """Returns the exit code of a finished command, or `None` for any other call."""
    exit_code = get_nested(call, "rawOutput", "exitCode")
    return exit_code if isinstance(exit_code, int) else None


def is_tool_call_denied(call: Json) -> bool:
    """Returns whether a policy or the approval level denied `call`."""
    return bool(get_nested(call, "_meta", "broker", "denied"))


def describe_tool_failure(call: Json) -> str:
    """Returns "denied" or "exit code N" if `call` failed for that reason, otherwise ""."""
    if is_tool_call_denied(call):
        return "denied"
    return f"exit code {exit_code}" if (exit_code := get_exit_code(call)) else ""
