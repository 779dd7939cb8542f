"""The session store: one object that holds the repositories of one database file."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import anyio.to_thread

from acp_server.storage.agent_history import AgentHistory
from acp_server.storage.blobs import BlobRepository
from acp_server.storage.changes import ChangeRepository
from acp_server.storage.database import sync_wal
from acp_server.storage.errors import StorageError, translate_errors
from acp_server.storage.events import EventLog
from acp_server.storage.legacy import importer
from acp_server.storage.reader import ReaderPool
from acp_server.storage.session_locks import SessionLocks
from acp_server.storage.sessions import SessionRepository
from acp_server.storage.turns import TurnRepository
from acp_server.storage.writer import Writer

DEFAULT_LOCK_TIMEOUT_SECONDS = 60.0
_HIGH_WATER_BYTES = 8 * 2**20


class Store:
    """Synchronous methods of the repositories enqueue a write. Reads see committed data only."""

    def __init__(self, path: str, lock_timeout: float) -> None:
        self.path = path
        self._writer = Writer(path, lock_timeout)
        self._readers = ReaderPool(path, lock_timeout)
        self.sessions = SessionRepository(self._writer, self._readers)
        self.turns = TurnRepository(self._writer, self._readers)
        self.events = EventLog(self._writer, self._readers)
        self.agent_history = AgentHistory(self._writer, self._readers)
        self.blobs = BlobRepository(self._writer, self._readers)
        self.changes = ChangeRepository(self._writer, self._readers)
        self.locks = SessionLocks(path, self._writer, self._readers, importer.move_session)

    @property
    def pending_bytes(self) -> int:
        """The approximate size of the writes that are not yet committed."""
        return self._writer.pending_bytes

    async def flush(self, durable: bool = False) -> None:
        """Waits until all earlier writes are committed, and synced to disk if `durable`.

        After a `StorageError` the writes stay queued, and the next flush retries them.
        """
        await self._writer.flush()
        if durable:
            with translate_errors(self.path):
                await anyio.to_thread.run_sync(sync_wal, self.path)

    async def wait_for_capacity(self) -> None:
        """Waits for a commit if many writes are queued. Their writers are told of a failure."""
        if self.pending_bytes > _HIGH_WATER_BYTES:
            with suppress(StorageError):
                await self.flush()

    async def import_legacy_sessions(self) -> None:
        """Imports what a running format 1 process wrote. Takes no lock if there is nothing."""
        if await self._readers.run(importer.has_pending_changes):
            await self._writer.run(importer.import_pending_sessions)

    async def aclose(self) -> None:
        """Commits the queued writes and closes the file. A failure to commit is logged."""
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self._readers.close)
            await anyio.to_thread.run_sync(self._writer.close)
            await anyio.to_thread.run_sync(self.locks.close)


@asynccontextmanager
async def open_store(
    path: str | os.PathLike[str], *, lock_timeout: float = DEFAULT_LOCK_TIMEOUT_SECONDS
) -> AsyncIterator[Store]:
    """Yields the store at `path`, which is opened on first use.

    A write fails after waiting `lock_timeout` seconds for another process's write lock.
    """
    store = Store(os.path.abspath(path), lock_timeout)
    try:
        yield store
    finally:
        await store.aclose()
