"""Turns that ran in a terminal, as the updates that an editor would have been sent."""

from pathlib import Path
from typing import Any

from acp_server.agents.driver import OutsideTurn
from acp_server.agents.gemini import interrupted_turns, tool_calls
from acp_server.agents.gemini.chat_files import chat_paths
from acp_server.agents.gemini.chat_files.chat_log import Chat, parts_of, text_of
from acp_server.protocol.content import (
    AGENT_CHUNK,
    THOUGHT_CHUNK,
    Json,
    build_text_block,
    build_text_chunk,
    build_text_content,
    filter_items,
    get_nested,
)

_ATTACHMENTS_FOLLOW = "--- Content from referenced"


def find_news(home: Path, session_id: str, log: bytes) -> tuple[Chat | None, list[OutsideTurn]]:
    """The turns in the session's files that `log` lacks, with the chat that has them."""
    stored = Chat.fold(log)
    best: tuple[Chat | None, list[list[Json]]] = (None, [])
    for chat in chat_paths.chats_of(chat_paths.all_projects(home), session_id).values():
        turns = [turn for turn in chat.turns() if turn[0]["id"] not in stored.messages]
        # The bridge marks its prompts. The store may lack one that it recorded just before a crash.
        turns = [turn for turn in turns if not turn[0].get("brokered")]
        if "sessionId" in chat.header and len(turns) > len(best[1]):
            best = (chat, turns)
    return best[0], [_as_updates(turn) for turn in best[1]]


def prompt_blocks(message: Json) -> list[Json]:
    """What the user typed, without the files and notes that went to the model with it."""
    blocks = []
    for part in parts_of(message.get("displayContent") or message.get("content")):
        text = interrupted_turns.strip(str(part.get("text", "")))
        if text.strip().startswith(_ATTACHMENTS_FOLLOW):
            break
        if text and not text.startswith("<hook_context>"):
            blocks.append(build_text_block(text))
        elif str(get_nested(part, "inlineData", "mimeType")).startswith("image/"):
            blocks.append({"type": "image", **part["inlineData"]})
    return blocks


def _as_updates(turn: list[Json]) -> OutsideTurn:
    updates = []
    for message in turn:
        if message.get("type") == "gemini":
            for thought in filter_items(dict, message.get("thoughts")):
                subject = f"**{thought['subject']}**\n" if thought.get("subject") else ""
                updates.append(
                    build_text_chunk(THOUGHT_CHUNK, f"{subject}{thought.get('description') or ''}")
                )
            if text := text_of(message.get("content")):
                updates.append(build_text_chunk(AGENT_CHUNK, text))
            updates += [_tool_call(call) for call in filter_items(dict, message.get("toolCalls"))]
    return OutsideTurn(prompt_blocks(turn[0]), updates)


def _tool_call(call: Json) -> Json:
    name, args = str(call.get("name")), call.get("args")
    args = args if isinstance(args, dict) else {}
    return {
        **tool_calls.describe_tool_call(str(call.get("id")), name, args, call.get("displayName")),
        "status": "completed" if call.get("status") == "success" else "failed",
        "content": _tool_content(call.get("resultDisplay")),
    }


def _tool_content(shown: Any) -> list[Json]:
    if isinstance(shown, list):  # A terminal's lines, each a list of styled pieces.
        shown = "\n".join(text_of(line).rstrip() for line in shown).strip()
    if isinstance(shown, str):
        return [build_text_content(shown)] if shown else []
    if isinstance(new_text := get_nested(shown, "newContent"), str):
        path = shown.get("filePath") or shown.get("fileName")
        return [
            {
                "type": "diff",
                "path": path,
                "oldText": shown.get("originalContent"),
                "newText": new_text,
            }
        ]
    return []
