"""Operations on all tables of one session: delete, truncate and fork."""

import uuid
from collections.abc import Iterable
from sqlite3 import Connection

from acp_server.storage.sql import fetch_value, insert_rows
from acp_server.storage.tables import blob_rows, search_rows, session_rows

_MAX_INTEGER = 2**63 - 1


def delete_session(connection: Connection, session_id: str) -> None:
    """Deletes the session in both formats, and its lock."""
    blob_rows.delete_unreferenced_blobs(connection, delete_session_rows(connection, session_id))
    delete_legacy_rows(connection, session_id)
    connection.execute("DELETE FROM claims WHERE session = ?", (session_id,))


def delete_session_rows(connection: Connection, session_id: str) -> list[int]:
    """Deletes the format 2 rows. Returns their blob ids, for `delete_unreferenced_blobs`."""
    search_rows.delete_documents(connection, session_id, None)
    connection.execute("DELETE FROM session_records WHERE id = ?", (session_id,))
    for table in ("turns", "file_changes"):
        connection.execute(f"DELETE FROM {table} WHERE session_id = ?", (session_id,))
    return [
        *blob_rows.delete_rows(connection, table, "session_id = ?", session_id)
        for table in ("session_events", "agent_history", "blob_references")
    ]


def delete_legacy_rows(connection: Connection, session_id: str) -> None:
    connection.execute("DELETE FROM sessions WHERE id = ?", (session_id,))
    for table in ("events", "agent_log"):
        connection.execute(f"DELETE FROM {table} WHERE session = ?", (session_id,))


def delete_external_sessions(connection: Connection, session_ids: Iterable[str]) -> None:
    sql = "SELECT is_external FROM session_records WHERE id = ?"
    for session_id in session_ids:
        if fetch_value(connection, sql, session_id):
            blob_ids = delete_session_rows(connection, session_id)
            blob_rows.delete_unreferenced_blobs(connection, blob_ids)


def truncate_session(connection: Connection, session_id: str, index: int) -> None:
    sequence, position = _find_turn_start(connection, session_id, index)
    blob_ids = blob_rows.delete_rows(
        connection,
        "session_events",
        "session_id = ?1 AND sequence >= ?2 AND coalesce(turn_index, ?3) >= ?3",
        session_id,
        sequence,
        index,
    )
    blob_ids += blob_rows.delete_rows(
        connection, "agent_history", "session_id = ? AND position > ?", session_id, position
    )
    blob_rows.delete_unreferenced_blobs(connection, blob_ids)
    search_rows.delete_documents(connection, session_id, index)
    for sql in (
        "DELETE FROM turns WHERE session_id = ?1 AND turn_index >= ?2",
        "DELETE FROM file_changes WHERE session_id = ?1 AND turn_index >= ?2",
        "UPDATE session_records SET turn_count = min(turn_count, ?2) WHERE id = ?1",
    ):
        connection.execute(sql, (session_id, index))


def fork_session(
    connection: Connection, parent_id: str, row: session_rows.SessionRow, turn_count: int | None
) -> None:
    end_index = _MAX_INTEGER if turn_count is None else turn_count
    sequence, position = _find_turn_start(connection, parent_id, end_index)
    turns = connection.execute(
        "SELECT turn_index, state, history_position, details FROM turns"
        " WHERE session_id = ? AND turn_index < ?",
        (parent_id, end_index),
    ).fetchall()
    session_rows.upsert_sessions(
        connection, [row if row.is_external else row._replace(turn_count=len(turns))]
    )
    insert_rows(
        connection,
        "turns (session_id, id, turn_index, state, history_position, details)",
        ((row.id, str(uuid.uuid4()), *turn) for turn in turns),
    )
    connection.execute(
        "INSERT INTO session_events (session_id, turn_index, blob_id, body)"
        " SELECT ?, turn_index, blob_id, body FROM session_events"
        " WHERE session_id = ? AND (sequence < ? OR turn_index < ?) ORDER BY sequence",
        (row.id, parent_id, sequence, end_index),
    )
    connection.execute(
        "INSERT INTO agent_history SELECT ?, position, blob_id, body FROM agent_history"
        " WHERE session_id = ? AND position <= ?",
        (row.id, parent_id, position),
    )
    connection.execute(
        "INSERT INTO blob_references SELECT ?, blob_id, reference_count FROM blob_references"
        " WHERE session_id = ?",
        (row.id, parent_id),
    )
    connection.execute(
        "INSERT INTO file_changes (session_id, turn_index, details)"
        " SELECT ?, turn_index, details FROM file_changes"
        " WHERE session_id = ? AND coalesce(turn_index, -1) < ? ORDER BY sequence",
        (row.id, parent_id, end_index),
    )
    search_rows.copy_turns(connection, parent_id, row.id, turn_count)


def _find_turn_start(connection: Connection, session_id: str, index: int) -> tuple[int, int]:
    """Returns the first event sequence and history position of the turns from `index` on."""
    sequence, position = (
        fetch_value(
            connection,
            f"SELECT coalesce(min(+{column}), ?) FROM {table}"
            " WHERE session_id = ? AND turn_index >= ?",
            _MAX_INTEGER,
            session_id,
            index,
        )
        for table, column in (("session_events", "sequence"), ("turns", "history_position"))
    )
    return sequence, position
