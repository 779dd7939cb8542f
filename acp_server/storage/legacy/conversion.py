"""Converts format 1 rows and turn markers to format 2 values. No I/O."""

import uuid
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from acp_server.protocol.content import TOOL_CALL_KINDS, Json, get_nested, omit_none
from acp_server.storage.records import SessionOrigin, SessionRecord, TurnRecord, TurnState
from acp_server.storage.search_terms import MessageText
from acp_server.storage.sql import decode_json

_TURN_MARKER = "_broker/turn"
# For each option id: its key in `details.options`, and the keys of its list, value and entry id.
_OPTION_KEYS = {
    "model": ("models", "availableModels", "currentModelId", "modelId"),
    "mode": ("modes", "availableModes", "currentModeId", "id"),
}


class LegacySession(NamedTuple):
    """A row of the format 1 table `sessions`."""

    id: str
    cwd: str
    created_at: float
    updated_at: float
    title: str | None
    parent: str | None
    prompts: int
    settled: int
    adopted: int
    agent: str
    details: bytes
    real_cwd: str


def convert_session(session: LegacySession) -> SessionRecord:
    details = decode_json(session.details)
    return SessionRecord(
        id=session.id,
        cwd=session.cwd,
        agent=session.agent,
        agent_session_id=session.id,
        origin=SessionOrigin.EDITOR if session.adopted else SessionOrigin.TERMINAL,
        created_at=session.created_at,
        updated_at=session.updated_at,
        title=session.title,
        parent_id=session.parent,
        turn_count=session.prompts,
        is_external=not session.adopted,
        config_options=_convert_options(details.get("options", {})),
        additional_directories=details.get("additionalDirectories", []),
        usage=details.get("usage", {}),
        state_updates=details.get("standing", {}),
        driver_state=details.get("notes", {}),
    )


def _convert_options(options: Json) -> list[Json]:
    converted = [
        {
            "id": option_id,
            "name": option_id.capitalize(),
            "category": option_id,
            "type": "select",
            "currentValue": current_value,
            "options": [
                omit_none(
                    value=entry.get(id_key),
                    name=entry.get("name"),
                    description=entry.get("description"),
                )
                for entry in get_nested(options, key, list_key) or []
            ],
        }
        for option_id, (key, list_key, value_key, id_key) in _OPTION_KEYS.items()
        if (current_value := get_nested(options, key, value_key))
    ]
    return [*converted, *options.get("configOptions", [])]


class TurnSplitter:
    """Splits a format 1 event log at its markers. `split_events` fills the public attributes.

    Format 1 has no times for turns, so each turn gets the session's.
    """

    def __init__(self, record: SessionRecord) -> None:
        self.turns: list[TurnRecord] = []
        self.terms_by_turn: dict[int, set[str]] = {}
        self._record = record
        self._current_turn: TurnRecord | None = None
        self._open_call_ids: dict[str, None] = {}
        self._text = MessageText()

    def split_events(self, updates: Iterable[Json]) -> Iterator[tuple[int | None, Json]]:
        """Yields each update that is not a marker, with its turn index."""
        for update in updates:
            if update.get("sessionUpdate") != _TURN_MARKER:
                self._track_update(update)
                yield (self._current_turn.index if self._current_turn else None), update
            elif update.get("state") == "started":
                yield from self._interrupt_turn()
                self._start_turn(update.get("promptId"))
            else:
                self._end_turn(update.get("stopReason"), update.get("error"))
        yield from self._interrupt_turn()

    def _start_turn(self, prompt_id: object) -> None:
        index = len(self.turns)
        self._current_turn = TurnRecord(
            # Deterministic, because a session that format 1 has open is imported repeatedly.
            str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self._record.id}/{index}")),
            self._record.id,
            index,
            TurnState.RUNNING,
            prompt_id,
            started_at=self._record.created_at,
            ended_at=self._record.updated_at,
        )
        self.turns.append(self._current_turn)
        self._open_call_ids, self._text = {}, MessageText()

    def _track_update(self, update: Json) -> None:
        self._text.add_update(update)
        kind = update.get("sessionUpdate")
        if kind in TOOL_CALL_KINDS and isinstance(call_id := update.get("toolCallId"), str):
            status = update.get("status") or ("pending" if kind == "tool_call" else None)
            if status in ("pending", "in_progress"):
                self._open_call_ids[call_id] = None
            elif status:
                self._open_call_ids.pop(call_id, None)

    def _interrupt_turn(self) -> Iterator[tuple[int, Json]]:
        """Cancels a turn that has no end marker. Yields a failure for each open tool call."""
        if turn := self._current_turn:
            for call_id in self._open_call_ids:
                update = {"sessionUpdate": "tool_call_update", "toolCallId": call_id}
                yield turn.index, update | {"status": "failed"}
            self._end_turn("cancelled", None)

    def _end_turn(self, stop_reason: str | None, error: Json | None) -> None:
        if turn := self._current_turn:
            turn.stop_reason, turn.error = stop_reason, error
            if error:
                turn.state = TurnState.FAILED
            else:
                is_cancelled = stop_reason == "cancelled"
                turn.state = TurnState.CANCELLED if is_cancelled else TurnState.COMPLETED
            self.terms_by_turn[turn.index] = self._text.extract_terms()
            self._current_turn = None
