"""Converts a session's updates to what one client's capabilities allow. No I/O."""

import uuid

from acp_server.protocol.content import (
    AGENT_CHUNK,
    TOOL_CALL_KINDS,
    TURN_NOTIFICATION,
    Json,
    build_notice,
    build_text_chunk,
    get_nested,
)

# The client capability that each optional kind of update needs.
_CAPABILITY_BY_KIND = {
    "notice": ("session", "notices"),
    "compaction_update": ("session", "compaction"),
    "compaction_summary_chunk": ("session", "compaction"),
    "plan_update": ("plan",),
    "plan_removed": ("plan",),
    "subagent_update": ("subagents",),
    "session_message": ("subagents",),
    "session_message_chunk": ("subagents",),
    TURN_NOTIFICATION: ("_meta", "broker", "turns"),
}
# Zed's extension for live command output.
_TERMINAL_KEYS = ("terminal_info", "terminal_output", "terminal_exit")


class ClientView:
    def __init__(self, capabilities: Json) -> None:
        self._capabilities = capabilities
        # The tool calls that the client shows as a terminal.
        self._terminal_call_ids: set[str] = set()
        self._last_notice_id: str | None = None

    def convert_update(self, update: Json, *, is_replay: bool = False) -> Json | None:
        """Returns `update` for this client, or None if it gets nothing."""
        kind = update["sessionUpdate"]
        if kind == "compaction_update" and not self._has_capability(*_CAPABILITY_BY_KIND[kind]):
            notice = _build_compaction_notice(update)
            return notice and self._convert_notice(notice, is_replay)
        if kind == "notice":
            return self._convert_notice(update, is_replay)
        self._last_notice_id = None
        if kind in TOOL_CALL_KINDS:
            return self._convert_tool_call(update, is_replay)
        capability = _CAPABILITY_BY_KIND.get(kind)
        return update if capability is None or self._has_capability(*capability) else None

    def _has_capability(self, *path: str) -> bool:
        return get_nested(self._capabilities, *path) not in (None, False)

    def _convert_notice(self, notice: Json, is_replay: bool) -> Json | None:
        if self._has_capability(*_CAPABILITY_BY_KIND["notice"]):
            # ACP keeps notices out of a session's history. A client can ask for the warnings.
            is_requested = notice.get("severity") == "warning" and self._has_capability(
                "_meta", "broker", "replayWarnings"
            )
            return notice if is_requested or not is_replay else None
        # A notice replaces the previous one with its id. Text cannot, so only the first is sent.
        notice_id = get_nested(notice, "_meta", "broker", "noticeId")
        if notice_id and notice_id == self._last_notice_id:
            return None
        self._last_notice_id = notice_id
        text = f"\n\n> **{notice.get('title')}** {notice.get('description') or ''}\n\n"
        meta = {"broker": {"notice": notice.get("severity")}}
        chunk = build_text_chunk(AGENT_CHUNK, text)
        return {**chunk, "messageId": str(uuid.uuid4()), "_meta": meta}

    def _convert_tool_call(self, update: Json, is_replay: bool) -> Json:
        call_id, meta = update["toolCallId"], update.get("_meta") or {}
        if (
            "terminal_info" in meta
            and not is_replay
            and self._has_capability("_meta", "terminal_output")
        ):
            self._terminal_call_ids.add(call_id)
        if call_id not in self._terminal_call_ids:
            if meta.keys().isdisjoint(_TERMINAL_KEYS):
                return update
            return {
                **update,
                "_meta": {key: meta[key] for key in meta if key not in _TERMINAL_KEYS},
            }
        if update.get("status") in ("completed", "failed"):
            self._terminal_call_ids.remove(call_id)
            if "terminal_exit" not in meta:  # The command never ran, and the content says why.
                return update
        elif update.get("status") != "in_progress" and "terminal_output" not in meta:
            return update
        return {**update, "content": [{"type": "terminal", "terminalId": call_id}]}


def _build_compaction_notice(update: Json) -> Json | None:
    match update.get("status"):
        case "in_progress":
            return build_notice("info", "Compacting the context.", "This can take a minute.")
        case "completed":
            counts = get_nested(update, "_meta", "broker") or {}
            description = (
                f"It went from {counts['tokensBefore']} to {counts['tokensAfter']} tokens."
                if counts.keys() >= {"tokensBefore", "tokensAfter"}
                else "A summary replaces the earlier messages."
            )
            return build_notice("info", "The context was compacted.", description)
        case "failed":
            return build_notice("warning", "Compaction failed.", update.get("error") or "")
        case _:
            return None
