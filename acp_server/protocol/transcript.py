"""Reduces session updates to a transcript. No function modifies its arguments.

tests/fixtures/transcripts/README.md specifies the state and the merge rules.
"""

import itertools
from collections.abc import Iterable, Iterator

from acp_server.protocol.content import (
    AGENT_CHUNK,
    THOUGHT_CHUNK,
    TOOL_CALL_KINDS,
    TURN_NOTIFICATION,
    USER_CHUNK,
    Json,
    join_chunks,
)

STATE_UPDATE_KINDS = frozenset(
    {
        "available_commands_update",
        "config_option_update",
        "current_mode_update",
        "session_info_update",
        "usage_update",
    }
)
REWOUND_UPDATE = "_broker/rewound"
_ROLES = {USER_CHUNK: "user", AGENT_CHUNK: "agent", THOUGHT_CHUNK: "thought"}
_OPEN_STATUSES = (None, "pending", "in_progress")


def merge_tool_call(call: Json | None, update: Json) -> Json:
    """Returns `call` with `update` applied, as a `tool_call` update. `None` creates the call."""
    merged = {**(call or {}), **_omit_nulls(update), "sessionUpdate": "tool_call"}
    meta = _omit_nulls((call or {}).get("_meta")) | _omit_nulls(update.get("_meta"))
    meta.pop("terminal_output", None)  # A delta of a live stream, not a property of the call.
    if meta:
        merged["_meta"] = meta
    else:
        merged.pop("_meta", None)
    return merged


def is_tool_call_open(call: Json) -> bool:
    """Returns whether the merged `call` is pending or in progress."""
    return call.get("status") in _OPEN_STATUSES


class ToolCallSet:
    """The merged tool calls of one turn, for consumers that do not retain messages."""

    def __init__(self, updates: Iterable[Json] = ()) -> None:
        self._calls: dict[str, Json] = {}
        for update in updates:
            self.apply_update(update)

    def apply_update(self, update: Json) -> Json | None:
        """Merges `update` and returns its call. Returns `None` for other update kinds."""
        if update["sessionUpdate"] not in TOOL_CALL_KINDS:
            return None
        call_id = update["toolCallId"]
        call = self._calls[call_id] = merge_tool_call(self._calls.get(call_id), update)
        return call

    def get_call(self, call_id: str) -> Json | None:
        return self._calls.get(call_id)

    def get_open_calls(self) -> list[Json]:
        """Returns the pending and in-progress calls, in order of creation."""
        return [call for call in self._calls.values() if is_tool_call_open(call)]


class _Message:
    """Consecutive chunks of one kind and `messageId`. Text is joined on read, in linear time."""

    def __init__(self, role: str, message_id: str | None) -> None:
        self.key = (role, message_id)
        self.blocks: list[Json] = []

    def to_json(self) -> Json:
        role, message_id = self.key
        content = self.blocks if role == "user" else _join_text_blocks(self.blocks)
        return _omit_nulls(
            {"type": "message", "role": role, "messageId": message_id, "content": list(content)}
        )


class Turn:
    """The items between two turn markers. `start` and `end` hold the markers' fields."""

    def __init__(self, start: Json | None = None) -> None:
        self.start = start
        self.end: Json | None = None
        self.tool_calls = ToolCallSet()
        self._items: list[_Message | Json] = []
        self._item_indexes: dict[tuple[str, str], int] = {}

    def apply_update(self, update: Json) -> None:
        """Applies an update that is neither a turn marker nor a state update."""
        kind = update["sessionUpdate"]
        if kind in _ROLES:
            self._append_chunk(_ROLES[kind], update)
        elif call := self.tool_calls.apply_update(update):
            item = {"type": "tool_call", "call": _omit_keys(call, "sessionUpdate")}
            self._upsert_item(("tool_call", call["toolCallId"]), item)
        elif kind == "plan":
            self._upsert_item(("plan", ""), {"type": "plan", "entries": update["entries"]})
        else:
            self._items.append({"type": "update", "update": update})

    def get_items(self) -> list[Json]:
        return [item.to_json() if isinstance(item, _Message) else item for item in self._items]

    def to_json(self) -> Json:
        return _omit_nulls({"start": self.start, "items": self.get_items(), "end": self.end})

    def _append_chunk(self, role: str, update: Json) -> None:
        message_id = update.get("messageId")
        message = self._items[-1] if self._items else None
        if not isinstance(message, _Message) or message.key != (role, message_id):
            self._items.append(message := _Message(role, message_id))
        message.blocks.append(update["content"])

    def _upsert_item(self, key: tuple[str, str], item: Json) -> None:
        index = self._item_indexes.setdefault(key, len(self._items))
        self._items[index : index + 1] = [item]


class Transcript:
    """A session's turns, and its latest state update of each kind."""

    def __init__(self, updates: Iterable[Json] = ()) -> None:
        self.turns: list[Turn] = []
        self.state: dict[str, Json] = {}
        for update in updates:
            self.apply_update(update)

    def apply_update(self, update: Json) -> None:
        kind = update["sessionUpdate"]
        if kind in STATE_UPDATE_KINDS:
            self.state[kind] = _omit_keys(_merge_state(self.state, update), "sessionUpdate")
        elif kind == REWOUND_UPDATE:
            self._remove_turns_from(update["index"])
        elif _is_turn_marker(update, "started"):
            self.turns.append(Turn(_omit_keys(update, "sessionUpdate", "state")))
        elif _is_turn_marker(update, "ended"):
            self._ensure_open_turn().end = _omit_keys(update, "sessionUpdate", "state")
        else:
            self._ensure_open_turn().apply_update(update)

    def get_open_tool_calls(self) -> list[Json]:
        """Returns the last turn's pending and in-progress calls."""
        return self.turns[-1].tool_calls.get_open_calls() if self.turns else []

    def to_json(self) -> Json:
        return {"turns": [turn.to_json() for turn in self.turns], "state": dict(self.state)}

    def _remove_turns_from(self, index: int) -> None:
        self.turns = list(
            itertools.takewhile(
                lambda turn: (turn.start or {}).get("index", -1) < index, self.turns
            )
        )

    def _ensure_open_turn(self) -> Turn:
        if not self.turns or self.turns[-1].end is not None:
            self.turns.append(Turn())
        return self.turns[-1]


def compact_updates(updates: Iterable[Json]) -> Iterator[Json]:
    """Yields the shortest updates that reduce to the same transcript, one turn at a time.

    Text chunks are joined up to about 1 MB. Each tool call and the plan appear once, at their
    first position. A turn's latest state update of each kind precedes its end marker.
    """
    for is_boundary, group in itertools.groupby(updates, _is_turn_boundary):
        if is_boundary:
            yield from group
        else:
            yield from _compact_turn(group)


def _compact_turn(updates: Iterable[Json]) -> Iterator[Json]:
    # Assigning to an existing key keeps its position.
    retained: dict[object, Json] = {}
    state: dict[str, Json] = {}
    for index, update in enumerate(updates):
        kind = update["sessionUpdate"]
        if kind in STATE_UPDATE_KINDS:
            merged = _merge_state(state, update)
            state.pop(kind, None)
            state[kind] = merged
        elif kind in TOOL_CALL_KINDS:
            key = ("tool_call", update["toolCallId"])
            retained[key] = merge_tool_call(retained.get(key), update)
        else:
            retained["plan" if kind == "plan" else index] = update
    for is_chunk, group in itertools.groupby(
        retained.values(), lambda update: update["sessionUpdate"] in _ROLES
    ):
        if is_chunk:
            yield from join_chunks(group)
        else:
            yield from group
    yield from state.values()


def _merge_state(state: dict[str, Json], update: Json) -> Json:
    kind = update["sessionUpdate"]
    return {**state.get(kind, {}), **update} if kind == "session_info_update" else update


def _is_turn_marker(update: Json, *states: str) -> bool:
    return update["sessionUpdate"] == TURN_NOTIFICATION and update.get("state") in states


def _is_turn_boundary(update: Json) -> bool:
    return update["sessionUpdate"] == REWOUND_UPDATE or _is_turn_marker(update, "started", "ended")


def _join_text_blocks(blocks: list[Json]) -> Iterator[Json]:
    for attributes, group in itertools.groupby(blocks, lambda block: _omit_keys(block, "text")):
        if attributes.get("type") == "text":
            yield {**attributes, "text": "".join(block["text"] for block in group)}
        else:
            yield from group


def _omit_nulls(fields: object) -> Json:
    if not isinstance(fields, dict):
        return {}
    return {key: value for key, value in fields.items() if value is not None}


def _omit_keys(fields: Json, *keys: str) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}
