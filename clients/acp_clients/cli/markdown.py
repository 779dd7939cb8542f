"""Formats a session's transcript as a Markdown document."""

import re
from collections.abc import Iterator

from acp_clients.sdk.content import (
    describe_stop_reason,
    describe_tool_failure,
    format_block,
    format_diff,
)
from acp_server.protocol.content import Json, get_chunk_text
from acp_server.protocol.transcript import Transcript, Turn


def format_markdown(info: Json, updates: list[Json]) -> str:
    summary = f"`{info['sessionId']}` in `{info['cwd']}`, last used {info['updatedAt']}"
    paragraphs = [f"# {info.get('title', 'Untitled session')}", summary]
    for turn in Transcript(updates).turns:
        previous_author = None
        for author, text in _format_turn(turn):
            if author != previous_author:
                paragraphs.append(f"## {author}")
            paragraphs.append(text.strip("\n"))
            previous_author = author
    return "\n\n".join(paragraphs)


def _format_turn(turn: Turn) -> Iterator[tuple[str, str]]:
    """Yields the author and the text of each paragraph."""
    for item in turn.get_items():
        if text := _format_item(item):
            yield "You" if item.get("role") == "user" else "Gemini", text
    if stop_message := describe_stop_reason(turn.end or {}):
        yield "Gemini", f"*{stop_message}*"


def _format_item(item: Json) -> str:
    match item:
        case {"type": "message", "role": "user" | "agent", "content": blocks}:
            return "\n\n".join(format_block(block).strip("\n") for block in blocks)
        case {"type": "tool_call", "call": call}:
            return _format_tool_call(call)
        case {"type": "update", "update": {"sessionUpdate": "notice"} as notice}:
            return f"> **{notice['title']}** {notice.get('description') or ''}"
    return ""


def _format_tool_call(call: Json) -> str:
    status = ", ".join(filter(None, [call.get("status", "pending"), describe_tool_failure(call)]))
    code_blocks = [
        _format_code_block(format_diff(content), "diff")
        if content["type"] == "diff"
        else _format_code_block(get_chunk_text(content) or "")
        for content in call.get("content", [])
    ]
    return "\n\n".join([f"**Tool:** {call.get('title')} ({status})", *code_blocks])


def _format_code_block(text: str, language: str = "") -> str:
    fence = "`" * max(3, *(len(backticks) + 1 for backticks in re.findall("`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"
