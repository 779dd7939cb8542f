"""The FIFO between the event loop and the writer thread."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Any, NamedTuple

# Approximates the memory of a queue item, and makes every item count in `pending_bytes`.
ITEM_OVERHEAD_BYTES = 128


class Write(NamedTuple):
    """A write that nobody awaits. Consecutive writes with one `apply` are passed in one call."""

    apply: Callable[[Connection, list[Any]], None]
    value: Any
    session_id: str | None
    size: int


@dataclass
class Request:
    """An awaited transaction, or a flush if `operation` is None."""

    future: asyncio.Future[Any]
    operation: Callable[[Connection], Any] | None = None
    deleted_session_id: str | None = None
    opened_session_id: str | None = None
    size: int = ITEM_OVERHEAD_BYTES

    def resolve(self, result: object, error: Exception | None) -> None:
        """Completes `future` from any thread."""
        with suppress(RuntimeError):  # The event loop is closed.
            self.future.get_loop().call_soon_threadsafe(self._complete_future, result, error)

    def _complete_future(self, result: object, error: Exception | None) -> None:
        if self.future.done():
            return
        if error is None:
            self.future.set_result(result)
        else:
            self.future.set_exception(error)


class WriteQueue:
    def __init__(self) -> None:
        # Includes items that the writer has taken and not yet committed.
        self.pending_bytes = 0
        self.is_closed = False
        self._items: list[Write | Request] = []
        self._has_request = False
        self._lock = threading.Lock()
        self._condition = threading.Condition(self._lock)

    def put_write(self, write: Write) -> None:
        with self._lock:
            self._items.append(write)
            self.pending_bytes += write.size
            if len(self._items) == 1:
                self._condition.notify()

    def put_request(self, request: Request) -> None:
        with self._lock:
            self._items.append(request)
            self.pending_bytes += request.size
            self._has_request = True
            self._condition.notify()

    def take_batch(
        self, idle_timeout: float | None, batch_delay: float
    ) -> tuple[list[Write | Request], bool]:
        """Returns the queued items, and whether they are the last.

        Waits up to `idle_timeout` for an item, then up to `batch_delay` for a request.
        """
        with self._lock:
            if self._condition.wait_for(lambda: self._items or self.is_closed, idle_timeout):
                self._condition.wait_for(lambda: self._has_request or self.is_closed, batch_delay)
            items, self._items, self._has_request = self._items, [], False
            return items, self.is_closed

    def release_bytes(self, size: int) -> None:
        with self._lock:
            self.pending_bytes -= size

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            self._condition.notify()
