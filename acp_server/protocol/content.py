"""Builders and accessors for ACP messages, which are plain dictionaries."""

from collections.abc import Iterable, Iterator
from typing import Any

type Json = dict[str, Any]

PROTOCOL_VERSION = 1

USER_CHUNK = "user_message_chunk"
AGENT_CHUNK = "agent_message_chunk"
THOUGHT_CHUNK = "agent_thought_chunk"
TOOL_CALL_KINDS = ("tool_call", "tool_call_update")
# Marks where a turn starts and ends in a session's events.
TURN_NOTIFICATION = "_broker/turn"
# In characters. Keeps a joined chunk well below any peer's message size limit.
_MAX_JOINED_LENGTH = 2**20


def get_nested(value: Any, *path: str) -> Any:
    """Returns the value at the key `path`, or `None` if a step is missing or not an object."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def filter_items[T](item_type: type[T], value: Any) -> list[T]:
    """Returns the items of `value` that have `item_type`, or `[]` if `value` is not a list."""
    return (
        [item for item in value if isinstance(item, item_type)] if isinstance(value, list) else []
    )


def omit_none(**fields: Any) -> Json:
    """Returns the `fields` that are not `None`. Lua clients decode null as a truthy value."""
    return {name: value for name, value in fields.items() if value is not None}


def build_text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def build_text_content(text: str) -> Json:
    """Returns `text` as an item of a tool call's `content`."""
    return {"type": "content", "content": build_text_block(text)}


def build_text_chunk(kind: str, text: str) -> Json:
    return {"sessionUpdate": kind, "content": build_text_block(text)}


def get_chunk_text(update: Json) -> str | None:
    text = get_nested(update, "content", "text")
    return text if isinstance(text, str) else None


def get_prompt_text(prompt: list[Json]) -> str:
    return "".join(block["text"] for block in prompt if block["type"] == "text")


def build_notice(severity: str, title: str, description: str) -> Json:
    return {
        "sessionUpdate": "notice",
        "severity": severity,
        "title": title,
        "description": description,
    }


def build_permission_option(option_id: str, name: str, kind: str) -> Json:
    return {"optionId": option_id, "name": name, "kind": kind}


def build_cancelled_permission() -> Json:
    return {"outcome": {"outcome": "cancelled"}}


def select_permission_option(request: Json, kind: str) -> Json:
    """Returns the response that selects the first option of `kind` in `request`, or cancels."""
    for option in request["options"]:
        if option["kind"] == kind:
            return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}
    return build_cancelled_permission()


def join_chunks(updates: Iterable[Json]) -> Iterator[Json]:
    """Joins each run of the agent's text chunks that differ only in their text."""
    template: Json | None = None
    texts: list[str] = []
    length = 0
    for update in updates:
        text = get_chunk_text(update) if update["sessionUpdate"] != USER_CHUNK else None
        next_template = None if text is None else _replace_text(update, "")
        if template is not None and (next_template != template or length >= _MAX_JOINED_LENGTH):
            yield _replace_text(template, "".join(texts))
            texts, length = [], 0
        template = next_template
        if text is None:
            yield update
        else:
            texts.append(text)
            length += len(text)
    if template is not None:
        yield _replace_text(template, "".join(texts))


def _replace_text(update: Json, text: str) -> Json:
    return {**update, "content": {**update["content"], "text": text}}


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
