"""The thread that owns the write connection and commits the write queue in order."""

import itertools
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from sqlite3 import Connection

from acp_server.storage.database import open_connection
from acp_server.storage.erasure import Eraser
from acp_server.storage.errors import DamagedStoreError, StorageError, translate_errors
from acp_server.storage.sql import begin_transaction
from acp_server.storage.write_queue import Request, Write, WriteQueue

log = logging.getLogger(__name__)

_BATCH_DELAY_SECONDS = 0.02
_RETRY_SECONDS = 1.0
_ERASURE_TIMEOUT_SECONDS = 0.25


class WriterThread(threading.Thread):
    def __init__(self, path: str, lock_timeout: float, queue: WriteQueue) -> None:
        super().__init__(name="storage-writer", daemon=True)
        self._path = path
        self._lock_timeout = lock_timeout
        self._queue = queue
        self._connection: Connection | None = None
        self._uncommitted: list[Write] = []
        self._deleted_session_ids: set[str] = set()
        self._eraser = Eraser()

    def run(self) -> None:
        is_last_batch = False
        while not is_last_batch:
            needs_retry = self._uncommitted or self._eraser.is_pending
            items, is_last_batch = self._queue.take_batch(
                _RETRY_SECONDS if needs_retry else None,
                _RETRY_SECONDS if self._uncommitted else _BATCH_DELAY_SECONDS,
            )
            error = self._process_batch(items)
            items.clear()  # An idle thread must not keep the committed values in memory.
            if self._eraser.is_pending:
                self._erase_deleted_text(timeout=0)
            if error and is_last_batch:
                log.error("%d writes were not stored: %s", len(self._uncommitted), error.message)
        self._close_connection()

    def _process_batch(self, items: list[Write | Request]) -> StorageError | None:
        """Returns the error that left writes uncommitted, if any."""
        flushes: list[Request] = []
        error = None
        for item in items:
            if isinstance(item, Write):
                if item.session_id in self._deleted_session_ids:
                    self._queue.release_bytes(item.size)
                else:
                    self._uncommitted.append(item)
            elif item.operation is None:
                flushes.append(item)
            else:
                error = error or self._commit_writes()
                self._resolve_flushes(flushes, error)
                # A deletion may overtake failing writes, because it can free the space they need.
                if error and item.deleted_session_id is None:
                    self._resolve_request(item, None, error)
                else:
                    self._run_request(item, item.operation)
                    error = None
        error = error or self._commit_writes()
        self._resolve_flushes(flushes, error)
        return error

    def _commit_writes(self) -> StorageError | None:
        try:
            if self._uncommitted and not self._commit_prefix(len(self._uncommitted)):
                while self._uncommitted:
                    self._commit_prefix(1)
        except StorageError as error:
            return error
        return None

    def _commit_prefix(self, write_count: int) -> bool:
        """Commits the oldest writes. Returns False if they must be tried one at a time."""
        writes = self._uncommitted[:write_count]
        try:
            self._run_transaction(partial(_apply_writes, writes))
        except StorageError:
            raise
        except Exception:
            if write_count > 1:
                return False
            # It can never succeed, and would block the writes of every session.
            log.exception("Discarded an invalid write for session %r", writes[0].session_id)
        del self._uncommitted[:write_count]
        self._queue.release_bytes(sum(write.size for write in writes))
        return True

    def _run_request(self, request: Request, operation: Callable[[Connection], object]) -> None:
        try:
            result = self._run_transaction(operation)
        except Exception as error:
            self._resolve_request(request, None, error)
            return
        if request.opened_session_id is not None:
            self._deleted_session_ids.discard(request.opened_session_id)
        if request.deleted_session_id is not None:
            self._discard_writes(request.deleted_session_id)
            self._eraser.schedule_erasure()
            self._erase_deleted_text(_ERASURE_TIMEOUT_SECONDS)
        self._resolve_request(request, result, None)

    def _run_transaction(self, operation: Callable[[Connection], object]) -> object:
        try:
            with translate_errors(self._path):
                if self._connection is None:
                    self._connection = open_connection(self._path, self._lock_timeout)
                with begin_transaction(self._connection, write=True):
                    return operation(self._connection)
        except DamagedStoreError:
            self._close_connection()
            raise

    def _discard_writes(self, session_id: str) -> None:
        self._deleted_session_ids.add(session_id)
        writes = self._uncommitted
        discarded = (write for write in writes if write.session_id == session_id)
        self._queue.release_bytes(sum(write.size for write in discarded))
        self._uncommitted = [write for write in writes if write.session_id != session_id]

    def _erase_deleted_text(self, timeout: float) -> None:
        if self._connection:
            with suppress(StorageError), translate_errors(self._path):
                self._eraser.run_pending(
                    self._connection, timeout, is_closing=self._queue.is_closed
                )

    def _resolve_flushes(self, flushes: list[Request], error: StorageError | None) -> None:
        for flush in flushes:
            self._resolve_request(flush, None, error)
        flushes.clear()

    def _resolve_request(self, request: Request, result: object, error: Exception | None) -> None:
        self._queue.release_bytes(request.size)
        request.resolve(result, error)

    def _close_connection(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


def _apply_writes(writes: list[Write], connection: Connection) -> None:
    for apply, group in itertools.groupby(writes, attrgetter("apply")):
        apply(connection, [write.value for write in group])
