"""The search documents and their FTS5 index.

A session has one document for its title and one for each turn. A turn's document holds only the
terms that no earlier turn has, so a common word costs one index entry per session.
"""

from collections.abc import Iterable, Mapping
from sqlite3 import Connection

from acp_server.storage.search_terms import extract_terms
from acp_server.storage.sql import fetch_value

# A document id is the session's key, followed by 0 for the title or by the turn index plus 1.
_SLOT_BITS = 24
_LAST_SLOT = 2**_SLOT_BITS - 1

# Conditions on `session_records`, with one parameter each.
MATCHES_INDEX = f"key IN (SELECT rowid >> {_SLOT_BITS} FROM search_index(?))"
CONTAINS_PREFIX = f"""EXISTS (
    SELECT 1 FROM search_documents AS document
    WHERE document.id BETWEEN key << {_SLOT_BITS} AND (key << {_SLOT_BITS}) + {_LAST_SLOT}
        AND instr(terms, ' ' || ?)
)"""


def format_prefix_query(term: str) -> str:
    """Returns the FTS5 query for `term`. `extract_terms` never yields a quotation mark."""
    return f'"{term}"*'


def count_matches(connection: Connection, term: str, limit: int) -> int:
    sql = "SELECT count(*) FROM (SELECT 1 FROM search_index(?) LIMIT ?)"
    return int(fetch_value(connection, sql, format_prefix_query(term), limit))


def index_title(connection: Connection, session_key: int, title: str | None) -> None:
    _replace_document(connection, session_key << _SLOT_BITS, extract_terms(title or ""))


def index_turns(
    connection: Connection, session_id: str, terms_by_turn: Mapping[int, set[str]]
) -> None:
    """Indexes consecutive turns, given in ascending order. The session must be saved."""
    title_id = _find_title_id(connection, session_id)
    if title_id is None or not terms_by_turn:
        return
    sql = "SELECT group_concat(terms, '') FROM search_documents WHERE id > ? AND id <= ?"
    earlier_terms = fetch_value(connection, sql, title_id, title_id + min(terms_by_turn))
    indexed_terms = set((earlier_terms or "").split())
    for turn_index, terms in terms_by_turn.items():
        _replace_document(connection, title_id + 1 + turn_index, terms - indexed_terms)
        indexed_terms |= terms


def copy_turns(
    connection: Connection, source_id: str, target_id: str, turn_count: int | None
) -> None:
    source, target = (_find_title_id(connection, id_) for id_ in (source_id, target_id))
    if source is None or target is None:
        return
    last_slot = _LAST_SLOT if turn_count is None else min(turn_count, _LAST_SLOT)
    for table in ("search_index (rowid, terms)", "search_documents"):
        connection.execute(
            f"INSERT INTO {table} SELECT id + ?, terms FROM search_documents"
            " WHERE id > ? AND id <= ?",
            (target - source, source, source + last_slot),
        )


def delete_documents(connection: Connection, session_id: str, start_index: int | None) -> None:
    """Deletes the documents of turns from `start_index` on. None also deletes the title's."""
    if (title_id := _find_title_id(connection, session_id)) is not None:
        first_slot = 0 if start_index is None else start_index + 1
        _delete_range(connection, title_id + first_slot, title_id + _LAST_SLOT)


def _find_title_id(connection: Connection, session_id: str) -> int | None:
    key = fetch_value(connection, "SELECT key FROM session_records WHERE id = ?", session_id)
    return None if key is None else int(key) << _SLOT_BITS


def _replace_document(connection: Connection, document_id: int, terms: Iterable[str]) -> None:
    text = "".join(f" {term}" for term in sorted(terms))
    sql = "SELECT terms FROM search_documents WHERE id = ?"
    old_text = fetch_value(connection, sql, document_id) or ""
    if text == old_text:
        return
    if old_text:
        _delete_range(connection, document_id, document_id)
    if text:
        for table in ("search_documents", "search_index (rowid, terms)"):
            connection.execute(f"INSERT INTO {table} VALUES (?, ?)", (document_id, text))


def _delete_range(connection: Connection, first_id: int, last_id: int) -> None:
    documents = "FROM search_documents WHERE id BETWEEN ? AND ?"
    connection.execute(
        "INSERT INTO search_index (search_index, rowid, terms)"
        f" SELECT 'delete', id, terms {documents}",
        (first_id, last_id),
    )
    connection.execute(f"DELETE {documents}", (first_id, last_id))
