"""Removes the copies of deleted text that `secure_delete` leaves behind.

They are in old WAL frames, and in the unused space of pages from which a B-tree rebalance moved
rows. Only VACUUM clears the latter. It rewrites the whole file, so it has size and rate limits.
"""

import time
from sqlite3 import Connection

from acp_server.storage.sql import fetch_value

_MAX_VACUUM_BYTES = 64 * 2**20
_UNLIMITED_VACUUM_SECONDS = 0.05
_VACUUM_COOLDOWN_FACTOR = 10


class Eraser:
    def __init__(self) -> None:
        self._needs_vacuum = False
        self._needs_checkpoint = False
        self._next_vacuum_time = 0.0

    @property
    def is_pending(self) -> bool:
        return self._needs_vacuum or self._needs_checkpoint

    def schedule_erasure(self) -> None:
        self._needs_vacuum = self._needs_checkpoint = True

    def run_pending(self, connection: Connection, timeout: float, *, is_closing: bool) -> None:
        """Waits up to `timeout` for other connections. Unfinished steps stay pending."""
        previous_milliseconds = fetch_value(connection, "PRAGMA busy_timeout")
        connection.execute(f"PRAGMA busy_timeout = {round(timeout * 1000)}")
        try:
            if self._needs_vacuum and (is_closing or time.monotonic() >= self._next_vacuum_time):
                self._vacuum_file(connection)
        finally:
            try:
                if self._needs_checkpoint:
                    self._needs_checkpoint = not truncate_wal(connection)
            finally:
                connection.execute(f"PRAGMA busy_timeout = {previous_milliseconds}")

    def _vacuum_file(self, connection: Connection) -> None:
        used_bytes = fetch_value(
            connection,
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
        )
        if used_bytes <= _MAX_VACUUM_BYTES:
            start_time = time.monotonic()
            try:
                connection.execute("VACUUM")
                self._needs_checkpoint = True
            finally:
                duration = time.monotonic() - start_time
                if duration > _UNLIMITED_VACUUM_SECONDS:
                    self._next_vacuum_time = start_time + _VACUUM_COOLDOWN_FACTOR * duration
        self._needs_vacuum = False


def truncate_wal(connection: Connection) -> bool:
    """Checkpoints and empties the WAL. Returns False if another connection still uses it."""
    return not fetch_value(connection, "PRAGMA wal_checkpoint(TRUNCATE)")
