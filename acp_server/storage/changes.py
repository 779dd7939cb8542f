"""Each session's log of file changes and reads. The contents are in the blob repository."""

from collections.abc import Sequence
from contextlib import closing
from sqlite3 import Connection

from acp_server.jsonrpc.codec import encode
from acp_server.storage.reader import ReaderPool
from acp_server.storage.records import FileChange, FileRead, TrackingGap
from acp_server.storage.sql import decode_json, insert_rows
from acp_server.storage.writer import Writer

type ChangeEntry = FileChange | TrackingGap


class ChangeRepository:
    """`turns.truncate` removes the entries of the removed turns, and keeps those of reverts."""

    def __init__(self, writer: Writer, readers: ReaderPool) -> None:
        self._writer = writer
        self._readers = readers

    def append(self, session_id: str, entry: ChangeEntry | FileRead) -> None:
        fields = entry._asdict()
        row = (session_id, fields.pop("turn_index"), encode(fields))
        self._writer.enqueue(_insert_entries, row, session_id, len(row[-1]))

    async def list_since_last_read(
        self, session_id: str, path: str
    ) -> Sequence[FileChange | FileRead]:
        """Returns the last read of `path`, if there is one, and then the later changes to it."""
        return await self._readers.run(_select_since_last_read, session_id, path)

    async def list(self, session_id: str) -> list[ChangeEntry]:
        """Returns the changes and gaps, oldest first."""
        return await self._readers.run(_select_entries, session_id)


def _insert_entries(connection: Connection, rows: list[tuple[str, int | None, bytes]]) -> None:
    insert_rows(connection, "file_changes (session_id, turn_index, details)", rows)


def _select_entries(connection: Connection, session_id: str) -> list[ChangeEntry]:
    sql = "SELECT turn_index, details FROM file_changes WHERE session_id = ? ORDER BY sequence"
    entries = (_decode_entry(*row) for row in connection.execute(sql, (session_id,)))
    return [entry for entry in entries if not isinstance(entry, FileRead)]


def _select_since_last_read(
    connection: Connection, session_id: str, path: str
) -> list[FileChange | FileRead]:
    cursor = connection.execute(
        "SELECT turn_index, details FROM file_changes"
        " WHERE session_id = ? AND instr(details, ?) ORDER BY sequence DESC",
        (session_id, encode(path)),
    )
    entries = []
    with closing(cursor):
        for row in cursor:
            entry = _decode_entry(*row)
            if not isinstance(entry, TrackingGap) and entry.path == path:
                entries.append(entry)
                if isinstance(entry, FileRead):
                    break
    return entries[::-1]


def _decode_entry(turn_index: int, details: bytes) -> ChangeEntry | FileRead:
    fields = decode_json(details)
    if "digest" in fields:
        return FileRead(turn_index, **fields)
    return (
        FileChange(turn_index, **fields) if "path" in fields else TrackingGap(turn_index, **fields)
    )
