"""The `session_events` table."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from sqlite3 import Connection

from acp_server.protocol.content import Json
from acp_server.storage.records import StoredEvent
from acp_server.storage.sql import decode_json, insert_rows
from acp_server.storage.tables.blob_rows import load_payload, store_payload

# The session id, the turn index and the encoded update.
type EncodedEvent = tuple[str, int | None, bytes]


def append_events(connection: Connection, events: Iterable[EncodedEvent]) -> None:
    rows = (
        (session_id, turn_index, *store_payload(connection, body))
        for session_id, turn_index, body in events
    )
    insert_rows(connection, "session_events (session_id, turn_index, blob_id, body)", rows)


def select_page(
    connection: Connection, session_id: str, after: int, max_bytes: int
) -> list[StoredEvent]:
    cursor = connection.execute(
        "SELECT sequence, turn_index, blob_id, body,"
        " coalesce(length(body), (SELECT size FROM blobs WHERE id = blob_id), 0)"
        " FROM session_events WHERE session_id = ? AND sequence > ? ORDER BY sequence",
        (session_id, after),
    )
    events: list[StoredEvent] = []
    total_bytes = 0
    with closing(cursor):
        for sequence, turn_index, blob_id, body, size in cursor:
            total_bytes += size
            if events and total_bytes > max_bytes:
                break
            update = decode_json(load_payload(connection, blob_id, body))
            events.append(StoredEvent(sequence, turn_index, update))
    return events


def iterate_turn(connection: Connection, session_id: str, turn_index: int) -> Iterator[Json]:
    """Yields the turn's updates, expanding one blob at a time."""
    rows = connection.execute(
        "SELECT blob_id, body FROM session_events"
        " WHERE session_id = ? AND turn_index = ? ORDER BY sequence",
        (session_id, turn_index),
    ).fetchall()
    for row in rows:
        yield decode_json(load_payload(connection, *row))
