"""Converts a turn's ACP updates to redacted stream-json events. No I/O."""

from collections.abc import Callable
from typing import Any

from acp_clients.sdk.content import (
    format_notice,
    get_exit_code,
    get_tool_name,
    get_tool_output,
    get_tool_target,
    is_tool_call_denied,
)
from acp_server.jsonrpc.codec import encode
from acp_server.protocol.content import (
    AGENT_CHUNK,
    THOUGHT_CHUNK,
    Json,
    get_chunk_text,
    get_nested,
    omit_none,
)
from acp_server.protocol.transcript import ToolCallSet, is_tool_call_open
from acp_server.redaction import REDACTED, OutputRedactor, StreamRedactor

MAX_OUTPUT_BYTES = 10_240
REDACTION_WARNING = f"The output contained a secret, which was replaced with {REDACTED}."
_DELTA_TYPES = {AGENT_CHUNK: "text", THOUGHT_CHUNK: "reasoning"}
_SIDE_EFFECTS = {
    **dict.fromkeys(("read", "search"), "read"),
    **dict.fromkeys(("edit", "delete", "move"), "write"),
    **dict.fromkeys(("think", "switch_mode"), "none"),
    "execute": "shell",
    "fetch": "network",
}


class EventEmitter:
    def __init__(self, redactor: OutputRedactor, write_event: Callable[[Json], None]) -> None:
        # The unredacted text since the last tool call.
        self.last_message = ""
        # Whether reply text is only collected in `last_message`.
        self.is_reply_withheld = False
        self._redactor = redactor
        self._write_event = write_event
        self._streams = {name: StreamRedactor(redactor) for name in _DELTA_TYPES.values()}
        self._reply_deltas: list[str] = []
        self._needs_paragraph_break = False
        self._tool_calls = ToolCallSet()
        # By call ID. The first name is reused, so that all events of a call agree.
        self._tool_names: dict[str, str] = {}
        self._rules: dict[str, str] = {}
        self._denied_call_ids: set[str] = set()
        self._finished_call_ids: set[str] = set()

    @property
    def denied_count(self) -> int:
        return len(self._denied_call_ids)

    def emit(self, event_type: str, **fields: Any) -> None:
        self._write_event({"type": event_type, **self._redactor.redact_values(fields)})

    def handle_update(self, update: Json) -> None:
        kind = update["sessionUpdate"]
        if kind == AGENT_CHUNK and self.is_reply_withheld:
            self.last_message += get_chunk_text(update) or ""
        elif kind in _DELTA_TYPES:
            self._append_text(_DELTA_TYPES[kind], get_chunk_text(update) or "")
        elif call := self._tool_calls.apply_update(update):
            self._handle_tool_call(call)
        elif kind == "notice":
            self.emit("warning", message=format_notice(update))

    def emit_permission(self, call: Json, *, allowed: bool, reason: str, rule: str) -> None:
        """Emits the permission request for `call` and its decision."""
        if not allowed:
            self._denied_call_ids.add(call["toolCallId"])
        self._rules[call["toolCallId"]] = rule
        identity = self._get_call_identity(call)
        self.emit("permission_request", **identity, action="prompt", reason=call.get("title") or "")
        action = "allow" if allowed else "deny"
        self.emit("permission_decision", **identity, action=action, reason=reason, rule=rule)

    def emit_structured_output(self, value: Any) -> None:
        """Emits `value` as the reply. Its strings are redacted, so that it remains valid JSON."""
        redacted = self._redactor.redact_values(value)
        self._emit_delta("text", encode(redacted).decode())
        self._write_event({"type": "structured_output", "structuredOutput": redacted})

    def finish_turn(self, usage: Json) -> None:
        self._flush_text()
        self.emit(
            "usage",
            promptTokens=usage.get("inputTokens", 0),
            completionTokens=usage.get("outputTokens", 0),
            totalTokens=usage.get("totalTokens", 0),
        )
        self._write_event({"type": "final", "text": "".join(self._reply_deltas)})

    def finish_run(self, status: str, exit_code: int, error: Json | None) -> None:
        """Emits buffered text, a warning if anything was redacted, `error` and `run_end`."""
        self._flush_text()
        error = self._redactor.redact_values(error)
        if self._redactor.has_redacted:
            self.emit("warning", message=REDACTION_WARNING)
        if error:
            self.emit("error", **error)
        self.emit("run_end", status=status, exitCode=exit_code)

    def _append_text(self, event_type: str, text: str) -> None:
        if event_type == "text" and text and self._needs_paragraph_break:
            text, self._needs_paragraph_break = f"\n\n{text}", False
        self._emit_delta(event_type, self._streams[event_type].redact_chunk(text))

    def _flush_text(self) -> None:
        for event_type, stream in self._streams.items():
            self._emit_delta(event_type, stream.flush())

    def _emit_delta(self, event_type: str, text: str) -> None:
        if text:
            if event_type == "text":
                self._reply_deltas.append(text)
            self._write_event({"type": event_type, "delta": text})

    def _handle_tool_call(self, call: Json) -> None:
        """Emits a call's start, denial and result once each. Progress updates emit nothing."""
        call_id = call["toolCallId"]
        if call_id not in self._tool_names:
            self._flush_text()
            self.last_message = ""
            self._needs_paragraph_break = bool(self._reply_deltas)
            self._tool_names[call_id] = get_tool_name(call)
            self.emit(
                "tool_call",
                **self._get_call_identity(call),
                **omit_none(args=self._redactor.redact_arguments(call.get("rawInput"))),
                sideEffect=_get_side_effect(call),
            )
        if is_tool_call_denied(call) and call_id not in self._denied_call_ids:
            reason = get_tool_output(call) or "Denied by policy."
            self.emit_permission(call, allowed=False, reason=reason, rule=_get_denial_rule(call))
        if not is_tool_call_open(call) and call_id not in self._finished_call_ids:
            self._finished_call_ids.add(call_id)
            self._emit_tool_result(call)

    def _emit_tool_result(self, call: Json) -> None:
        succeeded = call["status"] == "completed"
        # Redact before truncating: part of a secret would not be recognized.
        output, is_truncated = _truncate_output(self._redactor.redact_text(get_tool_output(call)))
        changed_files = set()
        if succeeded and _get_side_effect(call) == "write":
            items = [*call.get("content", []), *call.get("locations", [])]
            changed_files = {item["path"] for item in items if "path" in item}
        self.emit(
            "tool_result",
            **self._get_call_identity(call),
            status="ok" if succeeded else "error",
            **omit_none(
                exitCode=get_exit_code(call),
                rule=self._rules.get(call["toolCallId"]) or _get_policy_rule(call),
            ),
            output=output,
            truncated=is_truncated,
            changedFiles=sorted(changed_files),
        )

    def _get_call_identity(self, call: Json) -> Json:
        call_id = call["toolCallId"]
        name = self._tool_names.get(call_id) or get_tool_name(call)
        return omit_none(id=call_id, name=name, target=get_tool_target(call))


def _get_policy_rule(call: Json) -> str | None:
    rule: str | None = get_nested(call, "_meta", "gemini", "rule")
    return rule


def _get_denial_rule(call: Json) -> str:
    """Gemini denies a call before its policy check if the tool is not offered, or by a hook."""
    is_unavailable = '" not found' in get_tool_output(call)
    return _get_policy_rule(call) or ("unavailable tool" if is_unavailable else "hook")


def _get_side_effect(call: Json) -> str:
    return _SIDE_EFFECTS.get(call.get("kind", ""), "unknown")


def _truncate_output(text: str) -> tuple[str, bool]:
    data = text.encode(errors="replace")
    if len(data) <= MAX_OUTPUT_BYTES:
        return text, False
    return data[:MAX_OUTPUT_BYTES].decode(errors="ignore") + "\n[truncated]", True
