"""Imports sessions from the format 1 tables, to which a running format 1 process may still write.

An unlocked session is moved. A locked session stays in the format 1 tables for its owner, and is
copied so that it can be listed and forked. The copy is replaced when the original changes.
"""

import time
import uuid
from sqlite3 import Connection

from acp_server.jsonrpc.codec import encode
from acp_server.storage.legacy.conversion import LegacySession, TurnSplitter, convert_session
from acp_server.storage.records import SessionRecord
from acp_server.storage.sql import decode_json, fetch_column, fetch_value
from acp_server.storage.tables import (
    blob_rows,
    event_rows,
    history_rows,
    search_rows,
    session_operations,
    session_rows,
    turn_rows,
)

# Format 1 commits a new fork shortly before it locks it.
_FORK_LOCK_DELAY_SECONDS = 10

# Changes when a turn starts or completes, but not with each streamed update.
_REVISION = "json_array(old.updated_at, old.prompts, old.settled, old.title)"
_IS_REPLACEABLE = "(new.id ISNULL OR new.is_external OR new.legacy_revision NOTNULL)"
_JOINED_TABLES = "sessions AS old LEFT JOIN session_records AS new ON new.id = old.id"


def has_pending_changes(connection: Connection) -> bool:
    return bool(_find_pending_sessions(connection) or _find_deleted_sessions(connection))


def _find_deleted_sessions(connection: Connection) -> list[str]:
    """Returns the ids of copies whose original was deleted by its format 1 owner."""
    return fetch_column(
        connection,
        "SELECT id FROM session_records"
        " WHERE legacy_revision NOTNULL AND id NOT IN (SELECT id FROM sessions)",
    )


def _find_pending_sessions(connection: Connection) -> list[tuple[str, bool]]:
    """Returns the id of each session to import, and whether format 1 may have it open."""
    return connection.execute(
        f"""SELECT old.id, old.id IN (SELECT session FROM claims)
            OR (old.parent NOTNULL AND abs(old.created_at - ?) < ?) AS is_open
        FROM {_JOINED_TABLES}
        WHERE NOT is_open
            OR (old.adopted AND {_IS_REPLACEABLE} AND new.legacy_revision IS NOT {_REVISION})""",
        (time.time(), _FORK_LOCK_DELAY_SECONDS),
    ).fetchall()


def import_pending_sessions(connection: Connection) -> None:
    for session_id in _find_deleted_sessions(connection):
        blob_ids = session_operations.delete_session_rows(connection, session_id)
        blob_rows.delete_unreferenced_blobs(connection, blob_ids)
    for session_id, is_open in _find_pending_sessions(connection):
        if is_open:
            _copy_open_session(connection, session_id)
        else:
            move_session(connection, session_id)


def move_session(connection: Connection, session_id: str) -> None:
    """Moves the session out of the format 1 tables, if it is there. No owner may be using it."""
    record = _select_record(connection, session_id)
    if record is None:
        return
    if record.is_external:
        session_rows.upsert_external_sessions(connection, [session_rows.encode_session(record)])
    else:
        sql = f"SELECT {_IS_REPLACEABLE} FROM {_JOINED_TABLES} WHERE old.id = ?"
        if not fetch_value(connection, sql, session_id):
            # Format 1 reused the id of a moved session. Both histories are kept.
            record.id, record.parent_id = str(uuid.uuid4()), session_id
        _replace_session(connection, session_id, record)
    session_operations.delete_legacy_rows(connection, session_id)


def _copy_open_session(connection: Connection, session_id: str) -> None:
    if record := _select_record(connection, session_id):
        _replace_session(connection, session_id, record)
        connection.execute(
            "UPDATE session_records SET legacy_revision ="
            f" (SELECT {_REVISION} FROM sessions AS old WHERE old.id = ?1) WHERE id = ?1",
            (session_id,),
        )


def _select_record(connection: Connection, session_id: str) -> SessionRecord | None:
    row = connection.execute("SELECT * FROM sessions WHERE id = ?", (session_id,)).fetchone()
    return convert_session(LegacySession(*row)) if row else None


def _replace_session(connection: Connection, legacy_id: str, record: SessionRecord) -> None:
    old_blob_ids = session_operations.delete_session_rows(connection, record.id)
    splitter = TurnSplitter(record)
    rows = connection.execute("SELECT body FROM events WHERE session = ? ORDER BY seq", [legacy_id])
    events = splitter.split_events(decode_json(body) for (body,) in rows)
    event_rows.append_events(
        connection, ((record.id, turn_index, encode(update)) for turn_index, update in events)
    )
    sql = "SELECT body FROM agent_log WHERE session = ? ORDER BY seq"
    entries = ((record.id, body) for (body,) in connection.execute(sql, [legacy_id]))
    history_rows.append_entries(connection, entries)
    record.turn_count = len(splitter.turns)
    session_rows.upsert_sessions(connection, [session_rows.encode_session(record)])
    turn_rows.upsert_turns(connection, map(turn_rows.encode_turn, splitter.turns))
    search_rows.index_turns(connection, record.id, splitter.terms_by_turn)
    blob_rows.delete_unreferenced_blobs(connection, old_blob_ids)
