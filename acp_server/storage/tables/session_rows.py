"""Writes and decodes rows of the `session_records` table."""

import os
from collections.abc import Iterable
from sqlite3 import Connection
from typing import Any, NamedTuple

from acp_server.jsonrpc.codec import encode
from acp_server.storage.records import SessionOrigin, SessionRecord
from acp_server.storage.sql import decode_json, fetch_value, replace_surrogates
from acp_server.storage.tables import search_rows

RECORD_COLUMNS = "id, agent, origin, updated_at, title, turn_count, is_external, details"

_DETAIL_FIELDS = (
    "cwd",
    "agent_session_id",
    "created_at",
    "parent_id",
    "config_options",
    "additional_directories",
    "usage",
    "state_updates",
    "driver_state",
    "pending_notes",
)
_INSERT = f"""INSERT INTO session_records ({RECORD_COLUMNS}, real_cwd)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET"""
# An existing title is kept, because any process may rename a session that another has open.
_UPSERT = f"""{_INSERT} agent = excluded.agent, origin = excluded.origin,
    updated_at = excluded.updated_at, title = coalesce(title, excluded.title),
    turn_count = excluded.turn_count, is_external = excluded.is_external,
    details = excluded.details, real_cwd = excluded.real_cwd"""
_UPSERT_EXTERNAL = f"{_INSERT} updated_at = excluded.updated_at WHERE is_external"


class SessionRow(NamedTuple):
    id: str
    agent: str
    origin: str
    updated_at: float
    title: str | None
    turn_count: int
    is_external: bool
    details: bytes
    cwd: str


def encode_session(record: SessionRecord) -> SessionRow:
    return SessionRow(
        record.id,
        replace_surrogates(record.agent),
        str(record.origin),
        record.updated_at,
        record.title and replace_surrogates(record.title),
        record.turn_count,
        record.is_external,
        encode({name: getattr(record, name) for name in _DETAIL_FIELDS}),
        record.cwd,
    )


def decode_session(row: tuple[Any, ...]) -> SessionRecord:
    """Returns the record for a row of `RECORD_COLUMNS`."""
    session_id, agent, origin, updated_at, title, turn_count, is_external, details = row
    return SessionRecord(
        id=session_id,
        agent=agent,
        origin=SessionOrigin(origin),
        updated_at=updated_at,
        title=title,
        turn_count=turn_count,
        is_external=bool(is_external),
        **decode_json(details),
    )


def resolve_cwd(cwd: str) -> str:
    """Returns the `real_cwd` value, which is the same for all symlinks to a directory."""
    try:
        return replace_surrogates(os.path.realpath(cwd))
    except OSError, ValueError:
        return replace_surrogates(cwd)


def upsert_sessions(connection: Connection, rows: Iterable[SessionRow]) -> None:
    _write_rows(connection, _UPSERT, rows)


def upsert_external_sessions(connection: Connection, rows: Iterable[SessionRow]) -> None:
    _write_rows(connection, _UPSERT_EXTERNAL, rows)


def update_titles(connection: Connection, titles: Iterable[tuple[str, str]]) -> None:
    for session_id, title in titles:
        sql = "UPDATE session_records SET title = ? WHERE id = ? RETURNING key"
        if (key := fetch_value(connection, sql, title, session_id)) is not None:
            search_rows.index_title(connection, key, title)
        # Otherwise the next import of a session that format 1 has open would undo the change.
        connection.execute("UPDATE sessions SET title = ? WHERE id = ?", (title, session_id))


def _write_rows(connection: Connection, sql: str, rows: Iterable[SessionRow]) -> None:
    for row in rows:
        values = (*row[:-1], resolve_cwd(row.cwd))
        for key, title in connection.execute(f"{sql} RETURNING key, title", values).fetchall():
            search_rows.index_title(connection, key, title)
