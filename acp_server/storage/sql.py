"""Helpers for building and running SQL statements."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from sqlite3 import Connection
from typing import Any

from acp_server.jsonrpc.codec import decode, encode
from acp_server.storage.errors import CorruptDataError

ROWS_PER_STATEMENT = 500


@contextmanager
def begin_transaction(connection: Connection, *, write: bool) -> Iterator[None]:
    """Commits after the block, or rolls back if the block or the commit raises."""
    with connection:
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        yield


def fetch_value(connection: Connection, sql: str, *values: object) -> Any:
    """Returns the first column of the first row, or None if there is no row."""
    rows = connection.execute(sql, values).fetchall()
    return rows[0][0] if rows else None


def fetch_column(connection: Connection, sql: str, *values: object) -> list[Any]:
    return [row[0] for row in connection.execute(sql, values)]


def insert_rows(connection: Connection, target: str, rows: Iterable[Sequence[object]]) -> None:
    """Inserts `rows` into `target` with multi-row statements.

    `executemany` releases the GIL for each row, and would wait for it each time while the event
    loop is busy.
    """
    for batch in itertools.batched(rows, ROWS_PER_STATEMENT, strict=False):
        placeholders = ",".join([f"({format_placeholders(batch[0])})"] * len(batch))
        values = [*row for row in batch]
        connection.execute(f"INSERT INTO {target} VALUES {placeholders}", values)


def format_placeholders(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))


def encode_array(values: Iterable[object]) -> str:
    """Returns a JSON array for use with `json_each`."""
    return encode(list(values)).decode()


def decode_json(data: bytes) -> Any:
    try:
        return decode(data)
    except ValueError as error:
        raise CorruptDataError(f"invalid JSON: {error}") from error


def replace_surrogates(text: str) -> str:
    """Returns `text` with `?` for each lone surrogate, which SQLite cannot bind."""
    return text.encode(errors="replace").decode()
