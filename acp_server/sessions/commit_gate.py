"""Holds a session's outgoing messages until the store has what they show."""

import logging
from collections.abc import Callable

from acp_server.clock import Clock
from acp_server.concurrency import Future, Signal
from acp_server.errors import RequestCancelledError
from acp_server.sessions.subscribers import Subscriber
from acp_server.storage.errors import StorageError
from acp_server.storage.store import Store

log = logging.getLogger(__name__)

_RETRY_INTERVAL_SECONDS = 1
MAX_UNCOMMITTED_BYTES = 256 * 2**20


class CommitGate:
    def __init__(
        self, store: Store, clock: Clock, on_failure: Callable[[StorageError], None]
    ) -> None:
        self._store = store
        self._clock = clock
        self._on_failure = on_failure
        self._lines: list[tuple[Subscriber, bytes]] = []
        self._waiters: list[Future[None]] = []
        self._item_added = Signal()
        self._has_stopped = False

    def enqueue_line(self, subscriber: Subscriber, line: bytes) -> None:
        """Sends `line` after all writes that are now queued in the store have been committed."""
        if line:
            self._lines.append((subscriber, line))
        self._item_added.notify()
        if self._store.pending_bytes > MAX_UNCOMMITTED_BYTES:
            self._on_failure(StorageError(f"The session store {self._store.path} cannot keep up."))

    async def flush(self) -> None:
        """Returns when all queued writes are committed and all queued lines are sent."""
        if self._has_stopped:
            await self._store.flush()
            return
        waiter = Future[None]()
        self._waiters.append(waiter)
        self._item_added.notify()
        await waiter.get_result()

    async def run(self) -> None:
        """Runs until it is cancelled. A pending `flush` then fails."""
        try:
            await self._send_committed_lines()
        finally:
            self._has_stopped = True
            for waiter in self._waiters:
                waiter.fail(RequestCancelledError("The session has been closed."))

    async def _flush_store(self) -> None:
        try:
            await self._store.flush()
        except OSError as error:
            raise StorageError(f"The session store {self._store.path} failed: {error}") from None

    async def _send_committed_lines(self) -> None:
        while True:
            if not self._lines and not self._waiters:
                await self._item_added.wait()
            lines, self._lines = self._lines, []
            waiters = self._waiters.copy()
            try:
                await self._flush_store()
            except StorageError as error:
                del self._waiters[: len(waiters)]
                self._lines[:0] = lines
                for waiter in waiters:
                    waiter.fail(error)
                self._on_failure(error)
                if not self._waiters:
                    with self._clock.move_on_after(_RETRY_INTERVAL_SECONDS):
                        await self._item_added.wait()
                continue
            del self._waiters[: len(waiters)]
            for subscriber, line in lines:
                subscriber.send_line(line)
            for waiter in waiters:
                waiter.resolve(None)
            del lines  # They may be large, and the next wait may be long.
