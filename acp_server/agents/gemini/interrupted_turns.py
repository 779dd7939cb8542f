"""Summarizes cancelled and failed turns for the model, since Gemini drops them from its history."""

import re

from acp_server.agents.interface import InterruptedTurn
from acp_server.protocol.content import Json, get_chunk_text, get_nested
from acp_server.protocol.transcript import Transcript
from acp_server.storage.records import TurnState

_OPENING_TAG, _CLOSING_TAG = "<interrupted_turns>", "</interrupted_turns>"
_INTRODUCTION = (
    "These turns were cut short, and may be missing above. What their tools did has taken effect. "
    "Do not take them up again unless the user asks."
)
_WRAPPED_SUMMARY = re.compile(f"^{_OPENING_TAG}.*?{_CLOSING_TAG}\\s*", re.S)
_MAX_TOOL_CALLS = 50


def summarize_turns(turns: list[InterruptedTurn]) -> str:
    return "".join(map(_summarize_turn, turns))


def wrap_summary(summary: str) -> str:
    return f"{_OPENING_TAG}\n{_INTRODUCTION}\n{summary.replace(_CLOSING_TAG, '')}{_CLOSING_TAG}\n\n"


def remove_summary(text: str) -> str:
    return _WRAPPED_SUMMARY.sub("", text)


def _summarize_turn(turn: InterruptedTurn) -> str:
    items = [*part.get_items() for part in Transcript(turn.updates).turns]
    calls = [item["call"] for item in items if item["type"] == "tool_call"]
    lines = [f"\nThe user asked: {_truncate_middle(_get_message_text(items, 'user'), 4000)}"]
    lines += map(_summarize_tool_call, calls[-_MAX_TOOL_CALLS:])
    if reply := _get_message_text(items, "agent").strip():
        lines.append(f"You had said: {_truncate_middle(reply, 2000)}")
    outcome = "failed" if turn.record.state is TurnState.FAILED else "was cancelled"
    return "\n".join([*lines, f"Then the turn {outcome}.\n"])


def _get_message_text(items: list[Json], role: str) -> str:
    return "".join(
        block["text"]
        if block["type"] == "text"
        else f" [{block.get('uri') or get_nested(block, 'resource', 'uri') or block['type']}] "
        for item in items
        if item.get("role") == role
        for block in item["content"]
    )


def _summarize_tool_call(call: Json) -> str:
    content = call.get("content", [])
    paths = {item["path"] for item in [*content, *call.get("locations", [])] if "path" in item}
    output = " ".join(get_chunk_text(item) or "" for item in content).strip()
    has_run = call.get("status") == "completed" or get_nested(call, "rawOutput", "exitCode")
    title = _truncate_middle(str(call.get("title")), 500)
    details = [f"Tool {'ran' if has_run else 'did not finish'}: {title}", *sorted(paths)]
    return " | ".join(filter(None, [*details, _truncate_middle(output, 500)]))


def _truncate_middle(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
