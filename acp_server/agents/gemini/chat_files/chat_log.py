"""The format of a chat file: an append-only log that reduces to a header and messages. No I/O."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from acp_server.jsonrpc.codec import decode, encode_line
from acp_server.protocol.content import Json

# A user message that starts with one of these is context or a command, and not a prompt.
_NON_PROMPT_PREFIXES = ("/", "?", "<session_context>", "<hook_context>", "<state_snapshot>")
_COPIED_HEADER_FIELDS = ("startTime", "summary", "directories", "memoryScratchpad")


@dataclass
class ChatLog:
    header: Json = field(default_factory=dict)
    messages: dict[str, Json] = field(default_factory=dict)
    # The messages to which a Gemini outside the broker has rewound the log.
    rewound_ids: set[str] = field(default_factory=set)

    @property
    def is_resumable(self) -> bool:
        messages = self.messages.values()
        return any(message.get("type") == "gemini" or is_prompt(message) for message in messages)

    def list_turns(self) -> list[list[Json]]:
        """Returns each prompt with the messages that follow it."""
        turns: list[list[Json]] = []
        for message in self.messages.values():
            if is_prompt(message):
                turns.append([])
            if turns:
                turns[-1].append(message)
        return turns

    def apply_record(self, record: Json) -> None:
        if "$rewindTo" in record:
            if not record.get("brokered"):  # See bridge/chat_file.mjs.
                self.rewound_ids.add(record["$rewindTo"])
            while self.messages and self.messages.popitem()[0] != record["$rewindTo"]:
                pass
        elif "$patch" in record:
            self._apply_patch(record["$patch"])
        elif "id" in record:
            self.messages[record["id"]] = record
        elif "$set" in record or "sessionId" in record:
            fields = dict(record.get("$set", record))
            if (messages := fields.pop("messages", None)) is not None:
                self.messages = {message["id"]: message for message in messages}
            self.header |= fields

    def _apply_patch(self, patch: Json) -> None:
        for update in (patch, *patch.get("updates", ())):
            if message := self.messages.get(update.get("id", "")):
                if "content" in update:
                    message["content"] = update["content"]
                results = {call["id"]: call for call in update.get("toolCalls", ())}
                for call in message.get("toolCalls", ()):
                    call.update(results.get(call["id"], {}))
        for message_id in patch.get("removeIds", ()):
            self.messages.pop(message_id, None)
        for message_id in patch.get("orderIds", ()):
            if message_id in self.messages:
                self.messages[message_id] = self.messages.pop(message_id)


def parse_chat_log(data: bytes) -> ChatLog:
    chat = ChatLog()
    for _ in iterate_states(data, chat):
        pass
    return chat


def iterate_states(data: bytes, chat: ChatLog | None = None) -> Iterator[tuple[ChatLog, Json]]:
    """Yields the chat after each record. Skips invalid ones: a crash can leave half a line."""
    chat = chat or ChatLog()
    is_single_document = data.startswith((b"{\n", b"{\r\n"))  # Written by Gemini before 0.39.
    for line in [data] if is_single_document else data.splitlines():
        try:
            chat.apply_record(record := decode(line))
        except ValueError, KeyError, TypeError, AttributeError:
            continue
        yield chat, record


def build_chat_file(history: bytes, session_id: str, cwd: str) -> str:
    """Returns the content of a chat file for `session_id` with the messages of `history`."""
    chat = parse_chat_log(history)
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    header = {
        "sessionId": session_id,
        "projectHash": hashlib.sha256(os.fsencode(cwd)).hexdigest(),
        "startTime": now,
        "lastUpdated": now,
        "kind": "main",
        **{name: chat.header[name] for name in _COPIED_HEADER_FIELDS if name in chat.header},
    }
    return b"".join(map(encode_line, [header, *chat.messages.values()])).decode()


def get_parts(content: Any) -> list[Json]:
    parts = content if isinstance(content, list) else [content]
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return [part for part in parts if isinstance(part, dict)]


def get_text(content: Any) -> str:
    parts = get_parts(content)
    return "".join(str(part.get("text", "")) for part in parts if not part.get("thought"))


def is_prompt(message: Json) -> bool:
    """Returns whether a user wrote it. Tool results and context also have the type `user`."""
    parts = get_parts(message.get("content"))
    if message.get("type") != "user" or any("functionResponse" in part for part in parts):
        return False
    if message.get("brokered"):  # See bridge/chat_file.mjs.
        return True
    text = get_text(parts).strip()
    has_content = bool(text) or any("inlineData" in part for part in parts)
    return has_content and not text.startswith(_NON_PROMPT_PREFIXES)
