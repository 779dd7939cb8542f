"""Runs read transactions in worker threads."""

from collections.abc import Callable
from sqlite3 import Connection

import anyio
import anyio.to_thread

from acp_server.storage.database import open_connection
from acp_server.storage.errors import StorageError, translate_errors
from acp_server.storage.sql import begin_transaction

_MAX_CONNECTIONS = 4


class ReaderPool:
    def __init__(self, path: str, lock_timeout: float) -> None:
        self._path = path
        self._lock_timeout = lock_timeout
        self._limiter = anyio.CapacityLimiter(_MAX_CONNECTIONS)
        self._idle_connections: list[Connection] = []
        self._is_closed = False

    async def run[*Args, T](self, query: Callable[[Connection, *Args], T], *args: *Args) -> T:
        """Returns `query(connection, *args)`, which sees one snapshot of the committed data."""
        if self._is_closed:
            raise StorageError(f"The session store {self._path} is closed.")
        return await anyio.to_thread.run_sync(
            self._run_query, lambda connection: query(connection, *args), limiter=self._limiter
        )

    def close(self) -> None:
        self._is_closed = True
        self._close_idle_connections()

    def _run_query[T](self, query: Callable[[Connection], T]) -> T:
        with translate_errors(self._path):
            connection = self._pop_idle_connection() or self._open_connection()
            try:
                with begin_transaction(connection, write=False):
                    result = query(connection)
            except BaseException:
                # The user may replace a damaged file, so the next read opens the path again.
                connection.close()
                self._close_idle_connections()
                raise
            self._idle_connections.append(connection)
            if self._is_closed:
                self._close_idle_connections()
            return result

    def _open_connection(self) -> Connection:
        connection = open_connection(self._path, self._lock_timeout)
        connection.execute("PRAGMA query_only = ON")
        return connection

    def _pop_idle_connection(self) -> Connection | None:
        try:
            return self._idle_connections.pop()
        except IndexError:
            return None

    def _close_idle_connections(self) -> None:
        while connection := self._pop_idle_connection():
            connection.close()
