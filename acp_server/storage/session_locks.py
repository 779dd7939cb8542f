"""Records which process has a session open. `ps` imports this, so it must not import anyio."""

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NamedTuple

from acp_server import paths, platforms
from acp_server.jsonrpc.codec import encode
from acp_server.protocol.content import Json
from acp_server.storage.errors import translate_errors
from acp_server.storage.owner_locks import OwnerLocks
from acp_server.storage.schema import read_format_version
from acp_server.storage.sql import decode_json

if TYPE_CHECKING:
    from acp_server.storage.reader import ReaderPool
    from acp_server.storage.writer import Writer

type _LockRow = tuple[str, bytes, bytes]

_URI_ESCAPES = str.maketrans({"%": "%25", "?": "%3F", "#": "%23"})


class SessionLock(NamedTuple):
    session_id: str
    # Identifies a process. A lock outlives an owner that crashed, so check that it is alive.
    owner: Json
    status: Json


def get_default_store_path() -> str:
    """Returns the path of this host's store. Hosts share one only if they also share its locks."""
    path = paths.get_data_path("sessions.db")
    if not platforms.has_host_local_locks(path):
        return path
    # The first host keeps the existing store. Creating a symlink is atomic even without locks.
    hostname, marker_path = platforms.get_hostname(), f"{path}.host"
    with suppress(OSError):
        paths.make_data_directory()
        os.symlink(hostname, marker_path)
    with suppress(OSError):
        if os.readlink(marker_path) == hostname:
            return path
    return paths.get_data_path(f"sessions-{hostname}.db")


def read_locks(path: str | os.PathLike[str]) -> list[SessionLock]:
    """Returns the locks of a format 1 or 2 store, without creating or migrating it."""
    path = os.path.abspath(path)
    if not os.path.exists(path):
        return []
    # With `mode=ro`, SQLite would leave the -wal and -shm files behind.
    uri = f"file:{path.translate(_URI_ESCAPES)}?mode=rw"
    with translate_errors(path), closing(sqlite3.connect(uri, uri=True)) as connection:
        return _select_locks(connection) if read_format_version(connection, path) else []


class SessionLocks:
    def __init__(
        self,
        path: str,
        writer: Writer,
        readers: ReaderPool,
        on_acquire: Callable[[sqlite3.Connection, str], None],
    ) -> None:
        """`on_acquire(connection, session_id)` runs in the transaction that acquires a lock."""
        self._writer = writer
        self._readers = readers
        self._on_acquire = on_acquire
        self._owners: dict[str, bytes] = {}
        self._owner_locks = OwnerLocks(path)

    async def acquire(
        self, session_id: str, owner: Json, is_alive: Callable[[Json], bool]
    ) -> Json | None:
        """Locks the session and returns None, or returns the running process that holds the lock.

        Removes the locks of all dead owners. `is_alive` runs in the writer thread. Read the
        session again afterwards, because its previous owner may have changed it.
        """
        encoded_owner = encode(owner)
        try:
            holder = await self._writer.run(
                self._acquire_in_transaction,
                session_id,
                encoded_owner,
                is_alive,
                opened_session_id=session_id,
            )
        except BaseException:
            # The transaction still runs if the caller is cancelled.
            if session_id not in self._owners:
                self._writer.enqueue(_delete_locks, (session_id, encoded_owner), session_id)
            raise
        if holder is None:
            self._owners[session_id] = encoded_owner
        return holder

    def publish(self, session_id: str, owner: Json, status: Json) -> None:
        """Sets the status that `ps` shows. Also locks the session, so a new one needs no more."""
        self._owners[session_id] = encode(owner)
        row = (session_id, self._owners[session_id], encode(status))
        self._writer.enqueue(self._upsert_locks, row, session_id, len(row[2]))

    def release(self, session_id: str) -> None:
        """Removes the lock if it was acquired or published through this object."""
        if owner := self._owners.pop(session_id, None):
            self._writer.enqueue(_delete_locks, (session_id, owner), session_id)

    async def list(self) -> list[SessionLock]:
        return await self._readers.run(_select_locks)

    def close(self) -> None:
        """Blocks. Call it after the writer has stopped."""
        self._owner_locks.close()

    def _acquire_in_transaction(
        self,
        connection: sqlite3.Connection,
        session_id: str,
        encoded_owner: bytes,
        is_alive: Callable[[Json], bool],
    ) -> Json | None:
        owner = decode_json(encoded_owner)
        for lock in _select_locks(connection):
            if lock.owner == owner:
                continue
            if not (
                is_alive(lock.owner)
                or self._owner_locks.is_held_by_other_process(encode(lock.owner))
            ):
                connection.execute("DELETE FROM claims WHERE session = ?", (lock.session_id,))
            elif lock.session_id == session_id:
                return lock.owner
        self._on_acquire(connection, session_id)
        self._upsert_locks(connection, [(session_id, encoded_owner, b"{}")])
        return None

    def _upsert_locks(self, connection: sqlite3.Connection, rows: Sequence[_LockRow]) -> None:
        for _, encoded_owner, _ in rows:
            self._owner_locks.acquire(encoded_owner)
        connection.executemany("INSERT OR REPLACE INTO claims VALUES (?, ?, ?)", rows)


def _select_locks(connection: sqlite3.Connection) -> list[SessionLock]:
    rows = connection.execute("SELECT session, owner, status FROM claims").fetchall()
    return [SessionLock(row[0], decode_json(row[1]), decode_json(row[2])) for row in rows]


def _delete_locks(connection: sqlite3.Connection, rows: list[tuple[str, bytes]]) -> None:
    connection.executemany("DELETE FROM claims WHERE session = ? AND owner = ?", rows)
