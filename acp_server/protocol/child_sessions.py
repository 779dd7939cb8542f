"""Subagents as child sessions: their stored form, and tool calls in place of them. No I/O."""

from collections.abc import Iterator, Mapping

from acp_server.protocol.content import (
    AGENT_CHUNK,
    TOOL_CALL_KINDS,
    Json,
    build_text_content,
    filter_items,
    get_chunk_text,
    get_nested,
    omit_none,
)

KINDS = ("subagent_update", "session_message", "session_message_chunk")
# A child's update is stored in its root session, inside an update of this kind.
CHILD_UPDATE = "_broker/child_update"

_MAX_REPLY_LENGTH = 64 * 1024
_STATUS_BY_STATE = {"running": "in_progress", "requires_action": "in_progress", "idle": "completed"}


def get_announced_id(update: object) -> str | None:
    """Returns the id of the child that `update` creates or changes."""
    match update:
        case {"sessionUpdate": "subagent_update", "sessionId": str(child_id)}:
            return child_id
    return None


def wrap_update(child_id: str, update: Json) -> Json:
    return {"sessionUpdate": CHILD_UPDATE, "sessionId": child_id, "update": update}


def replace_ids(update: Json, replacements: Mapping[str, str]) -> Json:
    """Replaces the session ids that a message between sessions names."""
    return update | {
        name: replacements[update[name]]
        for name in ("senderSessionId", "recipientSessionId")
        if update.get(name) in replacements
    }


def remove_session_content(call: Json) -> Json:
    """Returns a tool call without its references to child sessions."""
    content = filter_items(dict, call.get("content"))
    others = [item for item in content if item.get("type") != "session"]
    return call if len(others) == len(content) else {**call, "content": others}


class ChildFlattener:
    """For a client without `subagents`: a child is a tool call with its last message as result."""

    def __init__(self) -> None:
        # Of each announced child: the id and the text of its last message.
        self._replies: dict[str, tuple[object, str]] = {}

    def convert_update(self, update: Json, child_id: str | None = None) -> Iterator[Json]:
        kind = update["sessionUpdate"]
        if kind == CHILD_UPDATE:
            yield from self.convert_update(update["update"], update["sessionId"])
        elif get_announced_id(update):
            yield _add_parent(self._convert_announcement(update), child_id)
        elif kind in TOOL_CALL_KINDS:
            yield _add_parent(remove_session_content(update), child_id)
        elif child_id is None:
            yield update
        elif kind == AGENT_CHUNK and child_id in self._replies:
            message_id, text = self._replies[child_id]
            text = text if message_id == update.get("messageId") else ""
            text = (text + (get_chunk_text(update) or ""))[-_MAX_REPLY_LENGTH:]
            self._replies[child_id] = (update.get("messageId"), text)

    def _convert_announcement(self, update: Json) -> Json:
        child_id = update["sessionId"]
        is_new = child_id not in self._replies
        _, reply = self._replies.setdefault(child_id, (None, ""))
        status = _STATUS_BY_STATE.get(get_nested(update, "state", "state"))
        if status == "completed" and get_nested(update, "state", "stopReason") == "cancelled":
            status = "failed"
        text = reply or update.get("description")
        return omit_none(
            sessionUpdate="tool_call" if is_new else "tool_call_update",
            toolCallId=_get_call_id(child_id),
            title=update.get("title") or ("Subagent" if is_new else None),
            kind="think" if is_new else None,
            status=status,
            content=[build_text_content(text)] if text else None,
        )


def _get_call_id(child_id: str) -> str:
    return f"subagent-{child_id}"


def _add_parent(call: Json, child_id: str | None) -> Json:
    if child_id is None:
        return call
    extension = {"broker": {"parentToolCallId": _get_call_id(child_id)}}
    return {**call, "_meta": (call.get("_meta") or {}) | extension}
