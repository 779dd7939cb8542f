"""Writes a session's record, turns, events and history to the store, and shows them to clients."""

import time
import uuid
from collections.abc import Callable

from acp_server.agents.interface import ExternalTurn, InterruptedTurn
from acp_server.errors import BrokerError
from acp_server.protocol import config_options
from acp_server.protocol.config_options import MODE, ConfigOptions
from acp_server.protocol.content import (
    AGENT_CHUNK,
    THOUGHT_CHUNK,
    Json,
    get_nested,
    get_prompt_text,
)
from acp_server.protocol.transcript import ToolCallSet, compact_updates
from acp_server.sessions import turn_events
from acp_server.sessions.commit_gate import CommitGate
from acp_server.sessions.info import build_info_update
from acp_server.sessions.subscribers import Subscriber, SubscriberSet
from acp_server.storage.records import (
    SessionRecord,
    TrackingGap,
    TurnRecord,
    TurnState,
    derive_title,
)
from acp_server.storage.store import Store

# State updates: only the latest of each kind is stored, and it is sent on attach.
STORED_STATE_KINDS = ("available_commands_update", "usage_update")
_TOKEN_COUNTS = ("inputTokens", "outputTokens", "totalTokens")
_MAX_INTERRUPTED_TURNS = 10


class SessionRecorder:
    def __init__(
        self,
        record: SessionRecord,
        store: Store,
        gate: CommitGate,
        subscribers: SubscriberSet,
        on_options_changed: Callable[[], None],
    ) -> None:
        self.record = record
        self.running_turn: TurnRecord | None = None
        self.tool_calls = ToolCallSet()
        self._store = store
        self._gate = gate
        self._subscribers = subscribers
        self._on_options_changed = on_options_changed
        self._history_position = 0
        self._interrupted_turns: list[TurnRecord] = []
        self._uncompacted_indexes: list[int] = []
        # The kind and the id of the message that the last update belonged to.
        self._open_message = ("", "")

    async def load(self) -> None:
        """Reads the position in the stored session, and ends a turn that a crash left running."""
        session_id = self.record.id
        self._history_position = await self._store.agent_history.get_position(session_id)
        self._interrupted_turns = []
        self._uncompacted_indexes = [
            index for index in self._uncompacted_indexes if index < self.record.turn_count
        ]
        start_index = max(self.record.turn_count - _MAX_INTERRUPTED_TURNS, 0)
        for turn in await self._store.turns.list(session_id, start_index):
            if turn.state is TurnState.RUNNING:
                self.running_turn = turn
                self.tool_calls = ToolCallSet(
                    await self._store.events.read_turn(session_id, turn.index)
                )
                self.end_turn(BrokerError("The turn was interrupted, because the broker exited."))
            else:
                self._track_interruption(turn)

    def save_record(self) -> None:
        self._store.sessions.save(self.record)

    def emit_update(
        self, update: Json, envelope: Json | None = None, skip: Subscriber | None = None
    ) -> None:
        """Stores `update` and sends it to all subscribers but `skip`."""
        kind = update["sessionUpdate"]
        if kind in STORED_STATE_KINDS:
            self.record.state_updates[kind] = update
        elif kind != "session_info_update":
            update = self._add_message_id(update)
            self.tool_calls.apply_update(update)
            turn_index = self.running_turn.index if self.running_turn else None
            self._store.events.append(self.record.id, turn_index, update)
        self.broadcast_update(update, envelope, skip)

    def broadcast_update(
        self, update: Json, envelope: Json | None = None, skip: Subscriber | None = None
    ) -> None:
        for subscriber in self._subscribers.list_receiving():
            if subscriber is not skip:
                self._gate.enqueue_line(subscriber, subscriber.encode_update(update, envelope))

    def broadcast_notification(self, method: str, params: Json) -> None:
        for subscriber in self._subscribers.list_receiving():
            self._gate.enqueue_line(subscriber, subscriber.encode_notification(method, params))

    def set_options(self, options: ConfigOptions) -> None:
        previous, self.record.config_options = self.record.config_options, options
        if options == previous:
            return
        self.save_record()
        mode = config_options.get_current_value(options, MODE)
        if mode is not None and mode != config_options.get_current_value(previous, MODE):
            self.broadcast_update({"sessionUpdate": "current_mode_update", "currentModeId": mode})
        self._on_options_changed()

    def append_history(self, data: bytes) -> None:
        self._store.agent_history.append(self.record.id, data)
        self._history_position += 1

    async def read_history(self) -> bytes:
        await self._store.flush()
        return await self._store.agent_history.read(self.record.id)

    async def read_interrupted_turns(self) -> list[InterruptedTurn]:
        return [
            InterruptedTurn(turn, await self._store.events.read_turn(self.record.id, turn.index))
            for turn in self._interrupted_turns
        ]

    def begin_turn(
        self,
        prompt: list[Json],
        options: Json,
        prompt_id: object = None,
        sender: Subscriber | None = None,
    ) -> None:
        """Stores a new turn with its prompt. `sender` is not sent the prompt."""
        record = self.record
        turn = self.running_turn = TurnRecord(
            str(uuid.uuid4()),
            record.id,
            record.turn_count,
            TurnState.RUNNING,
            prompt_id,
            options=options,
            history_position=self._history_position,
        )
        self.tool_calls = ToolCallSet()
        record.turn_count += 1
        record.updated_at = time.time()
        needs_title = record.title is None
        if needs_title:
            record.title = derive_title(get_prompt_text(prompt))
        self.save_record()
        self._store.turns.save(turn)
        self.broadcast_update(turn_events.build_turn_started(turn))
        for update in turn_events.build_user_message(prompt):
            self.emit_update(update, skip=sender)
        if needs_title and record.title:
            self.broadcast_update(build_info_update(record))

    def end_turn(self, outcome: Json | BrokerError) -> None:
        turn, record = self.running_turn, self.record
        assert turn
        is_cancelled = get_nested(outcome, "stopReason") == "cancelled"
        for update in turn_events.fail_open_tool_calls(self.tool_calls, is_cancelled=is_cancelled):
            self.emit_update(update)
        if isinstance(outcome, BrokerError):
            turn.state, turn.error = TurnState.FAILED, turn_events.describe_error(outcome)
        else:
            turn.stop_reason, turn.usage = outcome.get("stopReason"), outcome.get("usage") or {}
            turn.state = TurnState.CANCELLED if is_cancelled else TurnState.COMPLETED
        for name in _TOKEN_COUNTS:
            record.usage[name] = record.usage.get(name, 0) + (turn.usage.get(name) or 0)
        turn.ended_at = time.time()
        if turn.state is TurnState.COMPLETED:
            record.updated_at = turn.ended_at
        self._store.turns.save(turn)
        self.save_record()
        self.running_turn, self.tool_calls = None, ToolCallSet()
        self._track_interruption(turn)
        self._uncompacted_indexes.append(turn.index)
        self.broadcast_update(turn_events.build_turn_ended(turn))

    def import_turns(self, turns: list[ExternalTurn]) -> None:
        record = self.record
        if record.is_external:
            record.is_external, record.turn_count = False, 0
            self.save_record()
        for turn in turns:
            self.begin_turn(turn.prompt, {})
            for update in turn.updates:
                self.emit_update(update)
            if any(update["sessionUpdate"] == "tool_call" for update in turn.updates):
                message = "It ran outside the broker, so its file changes are not tracked."
                self._store.changes.append(record.id, TrackingGap(record.turn_count - 1, message))
            self.append_history(turn.history_entry)
            self.end_turn({"stopReason": "end_turn"})

    async def compact_turns(self) -> None:
        """Merges the streamed events of finished turns, and indexes their text for search."""
        while self._uncompacted_indexes:
            await self._store.events.compact_turn(
                self.record.id, self._uncompacted_indexes[0], compact_updates
            )
            del self._uncompacted_indexes[0]

    def _track_interruption(self, turn: TurnRecord) -> None:
        is_completed = turn.state is TurnState.COMPLETED
        self._interrupted_turns = (
            [] if is_completed else [*self._interrupted_turns, turn][-_MAX_INTERRUPTED_TURNS:]
        )

    def _add_message_id(self, update: Json) -> Json:
        """Consecutive chunks of one kind form a message."""
        kind = update["sessionUpdate"]
        if kind not in (AGENT_CHUNK, THOUGHT_CHUNK) or update.get("messageId"):
            self._open_message = ("", "")
            return update
        if kind != self._open_message[0]:
            self._open_message = (kind, str(uuid.uuid4()))
        return {**update, "messageId": self._open_message[1]}
