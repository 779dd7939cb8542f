"""Content-addressed byte strings, reference-counted per session."""

from sqlite3 import Connection

from acp_server.storage.errors import CorruptDataError
from acp_server.storage.reader import ReaderPool
from acp_server.storage.tables import blob_rows
from acp_server.storage.writer import Writer


class BlobRepository:
    """A fork inherits its parent's references. Deleting a session releases all of its own."""

    def __init__(self, writer: Writer, readers: ReaderPool) -> None:
        self._writer = writer
        self._readers = readers

    def put(self, session_id: str, data: bytes) -> str:
        """Adds one reference from the session to `data`. Returns its SHA-256 digest in hex."""
        digest = blob_rows.compute_digest(data)
        value = (session_id, digest, bytes(data))
        self._writer.enqueue(_add_references, value, session_id, len(data))
        return digest.hex()

    def release(self, session_id: str, digest: str) -> None:
        """Removes one of the session's references. A blob without references is deleted."""
        self._writer.enqueue(_remove_references, (session_id, digest), session_id)

    async def get(self, digest: str) -> bytes | None:
        return await self._readers.run(_select_blob, digest)

    async def require(self, digest: str) -> bytes:
        if (data := await self.get(digest)) is None:
            raise CorruptDataError(f"blob {digest} is missing")
        return data


def _add_references(connection: Connection, values: list[tuple[str, bytes, bytes]]) -> None:
    for session_id, digest, data in values:
        connection.execute(
            "INSERT INTO blob_references VALUES (?, ?, 1)"
            " ON CONFLICT DO UPDATE SET reference_count = reference_count + 1",
            (session_id, blob_rows.store_blob(connection, digest, data)),
        )


def _remove_references(connection: Connection, values: list[tuple[str, str]]) -> None:
    condition = "session_id = ? AND blob_id = ?"
    for session_id, digest in values:
        key = (session_id, blob_rows.find_blob(connection, bytes.fromhex(digest)))
        sql = f"UPDATE blob_references SET reference_count = reference_count - 1 WHERE {condition}"
        connection.execute(sql, key)
        blob_ids = blob_rows.delete_rows(
            connection, "blob_references", f"{condition} AND reference_count = 0", *key
        )
        blob_rows.delete_unreferenced_blobs(connection, blob_ids)


def _select_blob(connection: Connection, digest: str) -> bytes | None:
    blob_id = blob_rows.find_blob(connection, bytes.fromhex(digest))
    return None if blob_id is None else blob_rows.load_blob(connection, blob_id)
