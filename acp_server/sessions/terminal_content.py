"""Gives a tool call that embeds a terminal the form in which Gemini's commands are reported.

A terminal's id means nothing to a second client or in a replay. The live output therefore becomes
`_meta.terminal_output`, and the final output becomes text. `ClientView` converts both per client.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from acp_server.protocol.content import (
    TOOL_CALL_KINDS,
    Json,
    build_text_content,
    filter_items,
    get_nested,
)
from acp_server.protocol.transcript import is_tool_call_open, merge_tool_call
from acp_server.sessions.terminals import SessionTerminals, Terminal

_MAX_TEXT_LENGTH = 64 * 1024
_MAX_LIVE_LENGTH = 2**20
_MAX_OPEN_CALLS = 1024
_ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass
class _Call:
    # The merged updates, without terminal content.
    fields: Json | None = None
    has_terminal: bool = False
    # None if the agent runs the command itself, and reports it in `_meta`.
    terminal: Terminal | None = None
    tail: str = ""
    output_length: int = 0
    exit_meta: Json | None = None

    def append_output(self, text: str) -> None:
        self.tail = (self.tail + text)[-_MAX_TEXT_LENGTH:]
        self.output_length += len(text)


def remove_terminals(content: object) -> list[Json]:
    return [item for item in filter_items(dict, content) if item.get("type") != "terminal"]


class TerminalContent:
    def __init__(self, terminals: SessionTerminals, emit: Callable[[Json, Json], None]) -> None:
        """`emit` takes an update and the other parameters of its notification."""
        self._terminals = terminals
        self._emit = emit
        self._open_calls: dict[tuple[object, str], _Call] = {}

    def emit_update(self, update: Json, envelope: Json) -> None:
        if update["sessionUpdate"] not in TOOL_CALL_KINDS:
            self._emit(update, envelope)
            return
        call_id = update["toolCallId"]
        key = (envelope.get("sessionId"), call_id)
        call = self._open_calls.pop(key, None) or _Call()
        embedded_ids = [
            item.get("terminalId")
            for item in filter_items(dict, update.get("content"))
            if item.get("type") == "terminal"
        ]
        if embedded_ids:
            update = {**update, "content": remove_terminals(update["content"])}
        call.fields = merge_tool_call(call.fields, update)
        if embedded_ids and not call.has_terminal:
            call.has_terminal, call.terminal = True, self._terminals.find_terminal(embedded_ids[0])
            if call.terminal:
                self._announce_terminal(call, call.terminal, envelope)
        if call.has_terminal:
            update = _convert_update(call, update)
        self._emit(update, envelope)
        if is_tool_call_open(call.fields):
            self._open_calls[key] = call
            if len(self._open_calls) > _MAX_OPEN_CALLS:  # An agent may leave calls unfinished.
                del self._open_calls[next(iter(self._open_calls))]

    def _announce_terminal(self, call: _Call, terminal: Terminal, envelope: Json) -> None:
        """Zed reads `terminal_info` only from a `tool_call`, which may update an existing call."""
        assert call.fields
        info = {"terminal_info": {"terminal_id": call.fields["toolCallId"]}}
        self._emit({"title": "", **call.fields, "status": "in_progress", "_meta": info}, envelope)
        terminal.on_output = partial(self._emit_output, call, envelope)
        terminal.on_output(terminal.get_output())

    def _emit_output(self, call: _Call, envelope: Json, text: str) -> None:
        assert call.fields
        if text and call.output_length < _MAX_LIVE_LENGTH and is_tool_call_open(call.fields):
            call_id = call.fields["toolCallId"]
            meta = {"terminal_output": {"terminal_id": call_id, "data": text}}
            update = {"sessionUpdate": "tool_call_update", "toolCallId": call_id, "_meta": meta}
            self._emit(update, envelope)
        call.append_output(text)


def _convert_update(call: _Call, update: Json) -> Json:
    assert call.fields
    call_id, meta = update["toolCallId"], dict(update.get("_meta") or {})
    for name in ("terminal_info", "terminal_output", "terminal_exit"):
        if isinstance(meta.get(name), dict):
            meta[name] = meta[name] | {"terminal_id": call_id}
    call.append_output(str(get_nested(meta, "terminal_output", "data") or ""))
    call.exit_meta = meta.get("terminal_exit") or call.exit_meta
    if not is_tool_call_open(call.fields):
        if call.terminal and (status := call.terminal.exit_status):
            fields = {"exit_code": status.get("exitCode"), "signal": status.get("signal")}
            call.exit_meta = {"terminal_id": call_id, **fields}
        meta |= {"terminal_exit": call.exit_meta} if call.exit_meta else {}
        if call.tail:
            output = build_text_content(_ANSI_ESCAPE.sub("", call.tail))
            update = {**update, "content": [*(call.fields.get("content") or []), output]}
    return {**update, "_meta": meta} if meta else update
