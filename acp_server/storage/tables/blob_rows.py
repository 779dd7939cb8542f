"""Content-addressed blobs, stored as lists of shared zstd-compressed chunks."""

import hashlib
import itertools
from collections.abc import Buffer, Iterable
from compression import zstd
from sqlite3 import Connection

from acp_server.storage.chunking import split_chunks
from acp_server.storage.errors import CorruptDataError
from acp_server.storage.sql import (
    ROWS_PER_STATEMENT,
    decode_json,
    encode_array,
    fetch_column,
    fetch_value,
    format_placeholders,
    insert_rows,
)

MAX_INLINE_BYTES = 4096

# The `blob_id` and `body` columns of a row. One of them is None.
type Payload = tuple[int | None, bytes | None]

_IN_ARRAY = "IN (SELECT value FROM json_each(?))"


def compute_digest(data: Buffer) -> bytes:
    return hashlib.sha256(data).digest()


def store_payload(connection: Connection, data: bytes) -> Payload:
    if len(data) <= MAX_INLINE_BYTES:
        return None, data
    return store_blob(connection, compute_digest(data), data), None


def load_payload(connection: Connection, blob_id: int | None, body: bytes | None) -> bytes:
    return (body or b"") if blob_id is None else load_blob(connection, blob_id)


def find_blob(connection: Connection, digest: bytes) -> int | None:
    blob_id: int | None = fetch_value(connection, "SELECT id FROM blobs WHERE digest = ?", digest)
    return blob_id


def store_blob(connection: Connection, digest: bytes, data: bytes) -> int:
    """Returns the id of the blob with `data`. Reference it in the same transaction."""
    if (blob_id := find_blob(connection, digest)) is not None:
        return blob_id
    batches = itertools.batched(split_chunks(data), ROWS_PER_STATEMENT, strict=False)
    chunk_ids = encode_array(*_store_chunks(connection, batch) for batch in batches)
    _adjust_reference_counts(connection, chunk_ids, 1)
    sql = "INSERT INTO blobs (digest, size, chunk_ids) VALUES (?, ?, ?) RETURNING id"
    return int(fetch_value(connection, sql, digest, len(data), chunk_ids))


def load_blob(connection: Connection, blob_id: int) -> bytes:
    size = fetch_value(connection, "SELECT size FROM blobs WHERE id = ?", blob_id)
    frames = fetch_column(
        connection,
        "SELECT (SELECT data FROM chunk_data WHERE chunk_data.id = part.value)"
        " FROM blobs, json_each(chunk_ids) AS part WHERE blobs.id = ? ORDER BY part.key",
        blob_id,
    )
    try:
        data = b"".join(zstd.decompress(frame) for frame in frames if frame)
    except zstd.ZstdError as error:
        raise CorruptDataError(f"blob {blob_id}: {error}") from error
    if len(data) != size:
        raise CorruptDataError(f"blob {blob_id} has {len(data)} bytes, expected {size}")
    return data


def delete_rows(connection: Connection, table: str, condition: str, *values: object) -> list[int]:
    """Deletes rows of `table`. Returns their blob ids, for `delete_unreferenced_blobs`."""
    sql = f"SELECT DISTINCT blob_id FROM {table} WHERE {condition} AND +blob_id NOTNULL"
    blob_ids = fetch_column(connection, sql, *values)
    connection.execute(f"DELETE FROM {table} WHERE {condition}", values)
    return blob_ids


def delete_unreferenced_blobs(connection: Connection, blob_ids: Iterable[int]) -> None:
    """Deletes those of `blob_ids` that no row references, and the chunks that only they used."""
    is_unreferenced = " AND ".join(
        f"NOT EXISTS (SELECT 1 FROM {table} WHERE blob_id = blobs.id)"
        for table in ("session_events", "agent_history", "blob_references")
    )
    sql = f"DELETE FROM blobs WHERE id {_IN_ARRAY} AND {is_unreferenced} RETURNING chunk_ids"
    released_ids: set[int] = set()
    for chunk_ids in fetch_column(connection, sql, encode_array(blob_ids)):
        _adjust_reference_counts(connection, chunk_ids, -1)
        released_ids.update(decode_json(chunk_ids.encode()))
    if released_ids:
        unused = f"FROM chunks WHERE id {_IN_ARRAY} AND reference_count = 0"
        values = (encode_array(released_ids),)
        connection.execute(f"DELETE FROM chunk_data WHERE id IN (SELECT id {unused})", values)
        connection.execute(f"DELETE {unused}", values)


def _store_chunks(connection: Connection, chunks: Iterable[memoryview]) -> list[int]:
    """Returns the id of each chunk. New chunks start with a reference count of 0."""
    hashed_chunks = [(compute_digest(chunk), chunk) for chunk in chunks]
    digests = [digest for digest, _ in hashed_chunks]
    sql = f"SELECT digest, id FROM chunks WHERE digest IN ({format_placeholders(digests)})"
    ids: dict[bytes, int] = dict(connection.execute(sql, digests))
    new_chunks = {digest: chunk for digest, chunk in hashed_chunks if digest not in ids}
    first_id = fetch_value(connection, "SELECT coalesce(max(id), 0) + 1 FROM chunks")
    ids.update(zip(new_chunks, itertools.count(first_id), strict=False))
    insert_rows(connection, "chunks", ((ids[digest], digest, 0) for digest in new_chunks))
    rows = ((ids[digest], zstd.compress(chunk)) for digest, chunk in new_chunks.items())
    insert_rows(connection, "chunk_data", rows)
    return [ids[digest] for digest in digests]


def _adjust_reference_counts(connection: Connection, chunk_ids: str, delta: int) -> None:
    sql = f"UPDATE chunks SET reference_count = reference_count + ? WHERE id {_IN_ARRAY}"
    connection.execute(sql, (delta, chunk_ids))
