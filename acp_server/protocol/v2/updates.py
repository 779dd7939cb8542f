"""Converts one session's v1 updates and turn markers to v2 updates."""

from collections.abc import Iterator

from acp_server.protocol.content import (
    AGENT_CHUNK,
    THOUGHT_CHUNK,
    TOOL_CALL_KINDS,
    TURN_NOTIFICATION,
    USER_CHUNK,
    Json,
    omit_none,
)
from acp_server.protocol.v2 import session_setup, tool_calls

# For each kind of chunk: the update that empties its entity, its id field and its content field.
_RESET_BY_CHUNK_KIND = {
    USER_CHUNK: ("user_message", "messageId", "content"),
    AGENT_CHUNK: ("agent_message", "messageId", "content"),
    THOUGHT_CHUNK: ("agent_thought", "messageId", "content"),
    "session_message_chunk": ("session_message", "messageId", "content"),
    "compaction_summary_chunk": ("compaction_update", "compactionId", "summary"),
}
_STATE_BY_ACTIVITY = {"idle": "idle", "working": "running", "waiting": "requires_action"}
# A v1 `plan` has no id, and replaces the previous one.
_PLAN_ID = "plan"
# The cursor before a turn has the turn's id. The cursor after it also has this suffix.
END_CURSOR_SUFFIX = ":end"


def _build_state_update(state: str, **fields: object) -> Json:
    return omit_none(sessionUpdate="state_update", state=state, **fields)


class UpdateTranslator:
    """A start marker has the `messageId` for its prompt. Its `turnId` becomes a cursor's id."""

    def __init__(self, cursor_capabilities: Json) -> None:
        self.is_running = False
        self.is_replaying = False
        self.cursor_capabilities = cursor_capabilities
        self._pending_request_count = 0
        # The start of a turn whose prompt has not arrived yet.
        self._start_marker: Json | None = None
        # The v1 id and the v2 id of the latest prompt message.
        self._prompt_ids: tuple[str | None, str] | None = None
        self._last_entity: tuple[str, str] | None = None
        self._replayed_entities: set[tuple[str, str]] = set()
        self._generated_id_count = 0
        # The id field of each entity of the current turn, by type and id, in order of creation.
        self._turn_entities: dict[tuple[str, str], str] = {}

    def finish_opening(self, activity: str) -> Iterator[Json]:
        """Yields the updates that precede the response to `session/resume`."""
        if self.is_replaying:
            yield {"sessionUpdate": "replay_complete"}
        self.is_replaying, self.is_running = False, activity != "idle"
        self._replayed_entities.clear()
        yield _build_state_update(_STATE_BY_ACTIVITY[activity])

    def count_user_request(self, delta: int) -> Iterator[Json]:
        """Adds `delta` to the requests that wait for the user, and yields any change of state."""
        was_waiting = self._pending_request_count > 0
        self._pending_request_count += delta
        if self.is_running and was_waiting != (self._pending_request_count > 0):
            yield _build_state_update("running" if was_waiting else "requires_action")

    def convert_update(self, update: Json) -> Iterator[Json]:
        kind = update["sessionUpdate"]
        if kind in _RESET_BY_CHUNK_KIND:
            yield from self._convert_chunk(update)
            return
        self._last_entity = None
        if kind == TURN_NOTIFICATION:
            yield from self._convert_marker(update)
        elif kind in TOOL_CALL_KINDS:
            self._turn_entities["tool_call", update["toolCallId"]] = "toolCallId"
            yield from tool_calls.convert_update(update)
        elif kind == "compaction_update":
            self._turn_entities["compaction", update["compactionId"]] = "compactionId"
            yield update
        elif kind != "current_mode_update":  # A `config_option_update` has the same change.
            yield _convert_other_update(update)

    def _convert_marker(self, marker: Json) -> Iterator[Json]:
        is_start = marker["state"] == "started"
        self._start_marker = marker if is_start else None
        entities, self._turn_entities = self._turn_entities, {}
        turn_id = marker.get("turnId")
        if not is_start and turn_id and entities and "fork" in self.cursor_capabilities:
            (entity_type, entity_id), id_field = entities.popitem()
            anchor = {"type": entity_type, id_field: entity_id, "position": "after"}
            yield _build_cursor(turn_id + END_CURSOR_SUFFIX, {"fork": {}}, anchor)
        if self.is_replaying:
            return
        self.is_running = is_start
        if is_start:
            yield _build_state_update("running")
        else:
            error = marker.get("error")
            reason = "error" if error else marker.get("stopReason")
            yield _build_state_update("idle", stopReason=reason, error=error)

    def _convert_chunk(self, chunk: Json) -> Iterator[Json]:
        kind = chunk["sessionUpdate"]
        reset_kind, id_field, content_field = _RESET_BY_CHUNK_KIND[kind]
        entity_id, turn_id = chunk.get(id_field), None
        if kind == USER_CHUNK:
            marker, self._start_marker = self._start_marker, None
            if marker:
                self._prompt_ids, turn_id = (entity_id, marker["messageId"]), marker.get("turnId")
            if self._prompt_ids and self._prompt_ids[0] == entity_id:
                entity_id = self._prompt_ids[1]
        self._last_entity = entity = (kind, entity_id or self._generate_id(kind))
        if self.is_replaying and entity not in self._replayed_entities:
            self._replayed_entities.add(entity)
            yield {"sessionUpdate": reset_kind, id_field: entity[1], content_field: []}
        yield {**chunk, id_field: entity[1]}
        if id_field == "messageId":
            self._turn_entities[reset_kind, entity[1]] = id_field
        if turn_id and self.cursor_capabilities:
            anchor = {"type": "user_message", "messageId": entity_id, "position": "before"}
            yield _build_cursor(turn_id, self.cursor_capabilities, anchor)

    def _generate_id(self, kind: str) -> str:
        """For chunks that were stored without an id. Consecutive ones form a message."""
        if self._last_entity and self._last_entity[0] == kind:
            return self._last_entity[1]
        self._generated_id_count += 1
        return f"message-{self._generated_id_count}"


def _build_cursor(cursor_id: str, capabilities: Json, anchor: Json) -> Json:
    fields = {"cursorId": cursor_id, "capabilities": capabilities, "anchor": anchor}
    return {"sessionUpdate": "cursor_update", **fields}


def _convert_other_update(update: Json) -> Json:
    match update["sessionUpdate"]:
        case "plan":
            plan = {"type": "items", "planId": _PLAN_ID, "entries": update["entries"]}
            return omit_none(sessionUpdate="plan_update", plan=plan, _meta=update.get("_meta"))
        case "config_option_update":
            options = session_setup.convert_options(update["configOptions"])
            return {**update, "configOptions": options}
        case "available_commands_update":
            commands = session_setup.convert_commands(update["availableCommands"])
            return {**update, "availableCommands": commands}
        case "_broker/rewound":
            return {"sessionUpdate": "session_rewound", "cursorId": update["turnId"]}
    return update
