"""Queries on the `session_records` table."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from sqlite3 import Connection

from acp_server.storage.records import SessionOrigin, SessionRecord
from acp_server.storage.search_terms import extract_terms
from acp_server.storage.sql import format_placeholders, replace_surrogates
from acp_server.storage.tables import search_rows
from acp_server.storage.tables.session_rows import RECORD_COLUMNS, decode_session, resolve_cwd

# The `updated_at` and `id` of the last record of the previous page.
type PageCursor = tuple[float, str]
# An SQL expression and its parameters.
type _Condition = tuple[str, Sequence[object]]

_NEWEST_FIRST = "ORDER BY updated_at DESC, id DESC"
_RECENT_SESSION_COUNT = 1000
# Keeps a pasted document within SQLite's limit on expression depth.
_MAX_QUERY_TERMS = 200
_MAX_INDEXED_TERMS = 8
_RARE_TERM_MATCHES = 5000

# Without these hints, SQLite scans and sorts the whole table for some filters.
_BY_TIME = "session_records INDEXED BY session_records_by_time"
_BY_CWD = "session_records INDEXED BY session_records_by_cwd"
_BY_KEY = "session_records NOT INDEXED"


@dataclass(frozen=True)
class SessionFilter:
    agent: str | None
    cwd: str | None
    after: PageCursor | None
    query: str
    include_empty: bool
    exclude_origins: tuple[SessionOrigin, ...]
    # With `cwd`, the sessions below this subdirectory of it match too.
    subdirectory: str | None = None


def select_session(connection: Connection, session_id: str) -> SessionRecord | None:
    sql = f"SELECT {RECORD_COLUMNS} FROM session_records WHERE id = ?"
    row = connection.execute(sql, (replace_surrogates(session_id),)).fetchone()
    return decode_session(row) if row else None


def select_page(connection: Connection, limit: int, filters: SessionFilter) -> list[SessionRecord]:
    source = _BY_CWD if filters.cwd else _BY_TIME
    conditions = _build_conditions(filters)
    if terms := extract_terms(filters.query, is_query=True):
        longest_first = sorted(terms, key=lambda term: (-len(term), term))
        return _search_sessions(
            connection, source, conditions, longest_first[:_MAX_QUERY_TERMS], limit
        )
    if punctuation := filters.query.strip():
        conditions.insert(0, ("instr(title, ?)", (replace_surrogates(punctuation),)))
        source = _BY_CWD if filters.cwd else _BY_KEY
    return _select_records(connection, source, conditions, limit)


def select_expired_ids(
    connection: Connection, agent: str, cwd: str, older_than: float | None, keep_newest: int | None
) -> list[str]:
    rows = connection.execute(
        "SELECT id, updated_at, turn_count FROM session_records"
        f" WHERE real_cwd = ? AND agent = ? AND NOT is_external {_NEWEST_FIRST}",
        (resolve_cwd(cwd), replace_surrogates(agent)),
    ).fetchall()
    surplus = [row[0] for row in rows if row[2]][keep_newest:] if keep_newest else []
    too_old = [row[0] for row in rows if older_than is not None and row[1] < older_than]
    return sorted({*surplus, *too_old})


def _build_conditions(filters: SessionFilter) -> list[_Condition]:
    conditions: list[_Condition] = []
    if filters.agent is not None:
        conditions.append(("agent = ?", (replace_surrogates(filters.agent),)))
    if filters.cwd and filters.subdirectory:
        cwd = resolve_cwd(filters.cwd)
        prefix = os.path.join(cwd, filters.subdirectory, "")
        # The range lets SQLite use the index.
        condition = "real_cwd BETWEEN ? AND ? AND (real_cwd = ? OR instr(real_cwd, ?) = 1)"
        conditions.append((condition, (cwd, prefix + "\U0010ffff", cwd, prefix)))
    elif filters.cwd:
        conditions.append(("real_cwd = ?", (resolve_cwd(filters.cwd),)))
    if filters.after:
        updated_at, session_id = filters.after
        conditions.append(
            ("(updated_at, id) < (?, ?)", (updated_at, replace_surrogates(session_id)))
        )
    if origins := tuple(map(str, filters.exclude_origins)):
        conditions.append((f"origin NOT IN ({format_placeholders(origins)})", origins))
    if not filters.include_empty:
        conditions.append(
            ("(turn_count OR title NOTNULL OR id IN (SELECT session FROM claims))", ())
        )
    return conditions


def _search_sessions(
    connection: Connection, source: str, conditions: list[_Condition], terms: list[str], limit: int
) -> list[SessionRecord]:
    """Returns the newest sessions that contain a word starting with each of `terms`.

    Very common terms fill a page from the most recent sessions, without the index. Otherwise a
    rare term selects the candidates, or the index filters a scan in time order.
    """
    contains: list[_Condition] = [(search_rows.CONTAINS_PREFIX, (term,)) for term in terms]
    where, values = _join_conditions(conditions)
    oldest_recent = connection.execute(
        f"SELECT updated_at, id FROM {source} WHERE {where} {_NEWEST_FIRST} LIMIT ?, 1",
        (*values, _RECENT_SESSION_COUNT),
    ).fetchone()
    if oldest_recent:
        recent = [("(updated_at, id) > (?, ?)", oldest_recent), *conditions, *contains]
        if len(records := _select_records(connection, source, recent, limit)) == limit:
            return records
    for term in terms[:_MAX_INDEXED_TERMS]:
        if search_rows.count_matches(connection, term, _RARE_TERM_MATCHES) < _RARE_TERM_MATCHES:
            is_candidate = (search_rows.MATCHES_INDEX, (search_rows.format_prefix_query(term),))
            return _select_records(
                connection, _BY_KEY, [is_candidate, *conditions, *contains], limit
            )
    matches: list[_Condition] = [
        (f"+{search_rows.MATCHES_INDEX}", (search_rows.format_prefix_query(term),))
        for term in terms[:_MAX_INDEXED_TERMS]
    ]
    conditions = [*matches, *conditions, *contains[_MAX_INDEXED_TERMS:]]
    return _select_records(connection, source, conditions, limit)


def _select_records(
    connection: Connection, source: str, conditions: list[_Condition], limit: int
) -> list[SessionRecord]:
    where, values = _join_conditions(conditions)
    sql = f"SELECT {RECORD_COLUMNS} FROM {source} WHERE {where} {_NEWEST_FIRST} LIMIT ?"
    return [decode_session(row) for row in connection.execute(sql, (*values, limit))]


def _join_conditions(conditions: list[_Condition]) -> tuple[str, list[object]]:
    where = " AND ".join(sql for sql, _ in conditions) or "TRUE"
    return where, [*values for _, values in conditions]
