"""The event loop's interface to the writer thread."""

import asyncio
from collections.abc import Callable
from sqlite3 import Connection
from typing import Any, cast

from acp_server.storage.errors import StorageError
from acp_server.storage.write_queue import ITEM_OVERHEAD_BYTES, Request, Write, WriteQueue
from acp_server.storage.writer_thread import WriterThread


class Writer:
    """Awaits asyncio futures, because `anyio.from_thread` would block the thread on the loop."""

    def __init__(self, path: str, lock_timeout: float) -> None:
        self._path = path
        self._queue = WriteQueue()
        self._thread = WriterThread(path, lock_timeout, self._queue)
        self._thread.start()

    @property
    def pending_bytes(self) -> int:
        return self._queue.pending_bytes

    def enqueue[T](
        self,
        apply: Callable[[Connection, list[T]], None],
        value: T,
        session_id: str | None,
        size: int = 0,
    ) -> None:
        """Queues `apply(connection, [value])`. It is discarded if `session_id` is deleted."""
        self._queue.put_write(Write(apply, value, session_id, size + ITEM_OVERHEAD_BYTES))

    async def flush(self) -> None:
        if self._queue.pending_bytes:
            await self._submit_request(Request(asyncio.get_running_loop().create_future()))

    async def run[*Args, T](
        self,
        operation: Callable[[Connection, *Args], T],
        *args: *Args,
        deleted_session_id: str | None = None,
        opened_session_id: str | None = None,
    ) -> T:
        """Runs `operation` in its own transaction, after all earlier writes.

        It is not retried after a failure, and cancelling the caller does not cancel it. After it
        succeeds, writes for `deleted_session_id` are discarded until an operation passes the same
        id as `opened_session_id`.
        """
        request = Request(
            asyncio.get_running_loop().create_future(),
            lambda connection: operation(connection, *args),
            deleted_session_id,
            opened_session_id,
        )
        return cast(T, await self._submit_request(request))

    def close(self) -> None:
        """Blocks until the thread has made a last attempt to commit and has exited."""
        self._queue.close()
        self._thread.join()

    def _submit_request(self, request: Request) -> asyncio.Future[Any]:
        if self._queue.is_closed:
            raise StorageError(f"The session store {self._path} is closed.")
        self._queue.put_request(request)
        return request.future
