"""Finds and makes rewinds in a chat log. No I/O."""

from acp_server.agents.gemini.chat_files.chat_log import (
    ChatLog,
    get_text,
    is_prompt,
    iterate_states,
)
from acp_server.jsonrpc.codec import encode_line
from acp_server.protocol.content import Json


def find_rewound_message(chat: ChatLog, stored: ChatLog) -> str | None:
    """Returns the first message of `stored` that a `/rewind` in a terminal removed from `chat`."""
    rewound_ids = chat.rewound_ids - chat.messages.keys()
    return next((message_id for message_id in stored.messages if message_id in rewound_ids), None)


def match_prompts(history: bytes, prompts: list[list[Json]]) -> list[str | None]:
    """Returns the id of each prompt's message, or None for one that the model never got."""
    texts: dict[str, str] = {}
    for chat, record in iterate_states(history):
        for message in [record] if "id" in record else chat.messages.values():
            if message["id"] not in texts and is_prompt(message):
                texts[message["id"]] = get_text(message.get("displayContent") or message["content"])
    remaining = list(texts)
    message_ids: list[str | None] = []
    for prompt in prompts:
        text = next((block["text"].strip() for block in prompt if block["type"] == "text"), "")
        message_id = next((item for item in remaining if text in texts[item]), None)
        message_ids.append(message_id)
        if message_id:
            del remaining[: remaining.index(message_id) + 1]
    return message_ids


def build_history_cut(history: bytes, message_id: str) -> bytes:
    """Returns the record that restores the chat as it was before the message was first added."""
    chat = next(chat for chat, _ in iterate_states(history) if message_id in chat.messages)
    chat.apply_record({"$rewindTo": message_id})
    return encode_line({"$set": {"messages": list(chat.messages.values())}})
