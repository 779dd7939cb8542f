"""The `agent_history` table. Positions count a session's entries from 1."""

from collections.abc import Iterable
from sqlite3 import Connection

from acp_server.storage.sql import fetch_value
from acp_server.storage.tables.blob_rows import load_blob, store_payload

_LAST_POSITION = "SELECT coalesce(max(position), 0) FROM agent_history WHERE session_id = ?1"
_IN_RANGE = "FROM agent_history WHERE session_id = ? AND position > ? AND position <= ?"


def append_entries(connection: Connection, entries: Iterable[tuple[str, bytes]]) -> None:
    for session_id, data in entries:
        connection.execute(
            f"INSERT INTO agent_history VALUES (?1, ({_LAST_POSITION}) + 1, ?2, ?3)",
            (session_id, *store_payload(connection, data)),
        )


def select_position(connection: Connection, session_id: str) -> int:
    return int(fetch_value(connection, _LAST_POSITION, session_id))


def select_bytes(connection: Connection, session_id: str, end_position: int | None) -> bytes:
    """SQLite joins each run of inline entries, since every fetched row releases the GIL."""
    if end_position is None:
        end_position = select_position(connection, session_id)
    blob_entries = connection.execute(
        f"SELECT position, blob_id {_IN_RANGE} AND blob_id NOTNULL ORDER BY position",
        (session_id, 0, end_position),
    ).fetchall()
    parts, start = [], 0
    for position, blob_id in blob_entries:
        parts.append(_join_inline_entries(connection, session_id, start, position))
        parts.append(load_blob(connection, blob_id))
        start = position
    return b"".join([*parts, _join_inline_entries(connection, session_id, start, end_position)])


def _join_inline_entries(connection: Connection, session_id: str, start: int, end: int) -> bytes:
    bodies = f"SELECT body {_IN_RANGE} ORDER BY position"
    sql = f"SELECT CAST(group_concat(body, '') AS BLOB) FROM ({bodies})"
    return fetch_value(connection, sql, session_id, start, end) or b""
