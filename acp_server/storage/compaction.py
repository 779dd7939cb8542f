"""Replaces a turn's events: planned on a read connection, then applied by the writer."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from sqlite3 import Connection

from acp_server.jsonrpc.codec import encode
from acp_server.protocol.content import Json
from acp_server.storage.search_terms import MessageText
from acp_server.storage.sql import decode_json, fetch_value, insert_rows
from acp_server.storage.tables import blob_rows, event_rows, search_rows

type Transform = Callable[[Iterable[Json]], Iterable[Json]]

_IN_TURN = "session_id = ? AND turn_index = ?"


@dataclass
class CompactionPlan:
    session_id: str
    turn_index: int
    old_sequences: list[int]
    # An encoded update, or the id of a blob of this turn that already holds it.
    new_events: list[bytes | int]
    search_terms: set[str]


def plan_compaction(
    connection: Connection, session_id: str, turn_index: int, transform: Transform
) -> CompactionPlan:
    old_sequences = _select_sequences(connection, session_id, turn_index)
    sql = f"SELECT digest, id FROM session_events JOIN blobs ON id = blob_id WHERE {_IN_TURN}"
    blob_ids: dict[bytes, int] = dict(connection.execute(sql, (session_id, turn_index)))
    text = MessageText()
    new_events: list[bytes | int] = []
    for update in transform(event_rows.iterate_turn(connection, session_id, turn_index)):
        text.add_update(update)
        body = encode(update)
        is_large = len(body) > blob_rows.MAX_INLINE_BYTES
        new_events.append(blob_ids.get(blob_rows.compute_digest(body), body) if is_large else body)
    if len(new_events) > len(old_sequences):
        raise ValueError(
            f"transform returned {len(new_events)} events, expected at most {len(old_sequences)}."
        )
    return CompactionPlan(session_id, turn_index, old_sequences, new_events, text.extract_terms())


def apply_compaction(connection: Connection, plan: CompactionPlan) -> None:
    """Applies `plan`, unless its events were removed since. Events appended since are kept."""
    turn = (plan.session_id, plan.turn_index)
    current_sequences = _select_sequences(connection, *turn)[: len(plan.old_sequences)]
    if not current_sequences or current_sequences != plan.old_sequences:
        return
    old_blob_ids = blob_rows.delete_rows(
        connection, "session_events", f"{_IN_TURN} AND sequence <= ?", *turn, current_sequences[-1]
    )
    if not {event for event in plan.new_events if isinstance(event, int)} <= set(old_blob_ids):
        raise RuntimeError(f"Turn {plan.turn_index} was compacted twice at the same time.")
    payloads = (
        (event, None) if isinstance(event, int) else blob_rows.store_payload(connection, event)
        for event in plan.new_events
    )
    rows = (
        (sequence, *turn, *payload)
        for sequence, payload in zip(plan.old_sequences, payloads, strict=False)
    )
    insert_rows(connection, "session_events", rows)
    blob_rows.delete_unreferenced_blobs(connection, old_blob_ids)
    search_rows.index_turns(connection, plan.session_id, {plan.turn_index: plan.search_terms})


def _select_sequences(connection: Connection, session_id: str, turn_index: int) -> list[int]:
    sql = f"SELECT json_group_array(sequence) FROM session_events WHERE {_IN_TURN}"
    return sorted(decode_json(fetch_value(connection, sql, session_id, turn_index).encode()))
