"""Joins the text chunks that have accumulated while an agent was ahead of the broker. No I/O."""

import itertools
from collections.abc import Iterator

from acp_server.protocol.content import AGENT_CHUNK, THOUGHT_CHUNK, Json

# Fewer messages in one read are no backlog, and keep the agent's own chunk boundaries.
MIN_BACKLOG_MESSAGES = 64


def join_backlog(messages: list[Json]) -> Iterator[Json]:
    """Yields the JSON-RPC `messages` of one read, with each run of plain text chunks as one."""
    if len(messages) < MIN_BACKLOG_MESSAGES:
        yield from messages
        return
    for key, group in itertools.groupby(messages, _get_join_key):
        if key is None:
            yield from group
            continue
        run = list(group)
        contents = [message["params"]["update"]["content"] for message in run]
        contents[0]["text"] = "".join(content["text"] for content in contents)
        yield run[0]


def _get_join_key(message: Json) -> tuple[object, ...] | None:
    """Returns None unless `message` is a text chunk with no field that a join could lose."""
    try:
        params = message["params"]
        update = params["update"]
        content = update["content"]
        key = (params["sessionId"], update["sessionUpdate"], update.get("messageId"))
        is_plain = (
            message["method"] == "session/update"
            and "id" not in message
            and key[1] in (AGENT_CHUNK, THOUGHT_CHUNK)
            and content["type"] == "text"
            and isinstance(content["text"], str)
            and len(params) == len(content) == len(update) - ("messageId" in update) == 2
        )
    except KeyError, TypeError:
        return None
    return key if is_plain else None
