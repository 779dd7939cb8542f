"""Reads a stored session as the updates that its clients were sent."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from acp_server.protocol.content import Json, join_chunks
from acp_server.sessions.turn_events import build_turn_ended, build_turn_started
from acp_server.storage.records import TurnRecord, TurnState
from acp_server.storage.store import Store


class ReplayEnd(NamedTuple):
    """Where the live updates of a subscriber begin."""

    last_sequence: int
    # The turn that was running at that point. Its end is one of the live updates.
    running_turn_index: int | None


async def read_update_pages(
    store: Store, session_id: str, end: ReplayEnd | None = None
) -> AsyncIterator[list[Json]]:
    """Yields the updates with turn markers, a bounded number of bytes at a time."""
    turns = {turn.index: turn for turn in await store.turns.list(session_id)}
    current_turn: TurnRecord | None = None
    sequence = 0
    while end is None or sequence < end.last_sequence:
        events = await store.events.read_page(session_id, sequence)
        if not events:
            break
        sequence = events[-1].sequence
        updates = []
        for event in events:
            if end and event.sequence > end.last_sequence:
                break
            turn = None if event.turn_index is None else turns.get(event.turn_index)
            if turn is not current_turn:
                updates += [build_turn_ended(current_turn)] if current_turn else []
                updates += [build_turn_started(turn)] if turn else []
                current_turn = turn
            updates.append(event.update)
        yield list(join_chunks(updates))
    is_running = current_turn and (
        current_turn.index == end.running_turn_index
        if end
        else current_turn.state is TurnState.RUNNING
    )
    if current_turn and not is_running:
        yield [build_turn_ended(current_turn)]
