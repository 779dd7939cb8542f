"""Opens the SQLite file, creating or migrating it if necessary.

WAL mode needs memory that all connections share, so two hosts would corrupt the file. A store on
a network file system uses a rollback journal instead. It never returns to WAL, because the file
server sees the same file as local.
"""

import os
import random
import sqlite3
import threading
import time
from contextlib import closing

from acp_server import paths, platforms
from acp_server.storage import schema
from acp_server.storage.errors import StorageError
from acp_server.storage.legacy.importer import import_pending_sessions
from acp_server.storage.sql import begin_transaction, fetch_value

_WAL_SIZE_LIMIT_BYTES = 16 * 2**20
_RETRY_SECONDS = 0.01
_creation_lock = threading.Lock()


def open_connection(path: str, lock_timeout: float) -> sqlite3.Connection:
    """Returns a connection to a store in the current format. Blocks, so call it in a thread."""
    _create_private_file(path)
    is_remote = platforms.is_on_network_file_system(path)
    if is_remote:
        _disable_wal(path, lock_timeout)
    connection = sqlite3.connect(
        path, timeout=lock_timeout, isolation_level=None, check_same_thread=False
    )
    try:
        version = schema.read_format_version(connection, path)
        if version == 0 and not is_remote:
            _enable_wal(connection, lock_timeout)
        # With a rollback journal, only FULL protects the file from a power failure.
        is_wal = fetch_value(connection, "PRAGMA journal_mode") == "wal"
        connection.execute(f"PRAGMA synchronous = {'NORMAL' if is_wal else 'FULL'}")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA journal_size_limit = {_WAL_SIZE_LIMIT_BYTES}")
        if version < schema.FORMAT_VERSION:
            _migrate_schema(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


def sync_wal(path: str) -> None:
    """Makes all commits durable. SQLite itself syncs whatever a checkpoint moves out of the WAL."""
    try:
        # SQLite holds no lock on the WAL file, so closing this descriptor releases none.
        descriptor = os.open(f"{os.path.realpath(path)}-wal", os.O_RDWR)
    except FileNotFoundError:
        return
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _create_private_file(path: str) -> None:
    # Closing any descriptor of the file would release this process's SQLite locks on it.
    with _creation_lock:
        paths.make_private_directory(os.path.dirname(path))
        if not os.path.exists(path):
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))


def _migrate_schema(connection: sqlite3.Connection, path: str) -> None:
    with begin_transaction(connection, write=True):
        # Another connection may have migrated the store while this one waited for the lock.
        version = schema.read_format_version(connection, path)
        if version == schema.FORMAT_VERSION:
            return
        for statements in (schema.FORMAT_1_STATEMENTS, schema.FORMAT_2_STATEMENTS)[version:]:
            for statement in statements:
                connection.execute(statement)
        import_pending_sessions(connection)
        connection.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {schema.FORMAT_VERSION}")


def _enable_wal(connection: sqlite3.Connection, lock_timeout: float) -> None:
    """Switches to WAL mode, with retries because SQLite does not wait for this lock."""
    deadline = time.monotonic() + lock_timeout
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_SECONDS)


def _disable_wal(path: str, lock_timeout: float) -> None:
    """Converts a store in WAL mode, which needs every other connection to be closed."""
    deadline = time.monotonic() + lock_timeout
    while True:
        try:
            with closing(sqlite3.connect(path, timeout=lock_timeout)) as connection:
                schema.read_format_version(connection, path)  # Raises for a foreign database.
                connection.execute("PRAGMA busy_timeout = 0")
                connection.execute("PRAGMA journal_mode = DELETE")
            return
        except sqlite3.OperationalError as error:
            if not _is_busy(error):
                raise
        if time.monotonic() > deadline:
            raise StorageError(
                f"The session store {path} is on a network file system, and another process has "
                "it open in WAL mode, which is unsafe there. Stop the other brokers and try again."
            )
        # Connections that retry at the same time would block each other again.
        time.sleep(random.uniform(1, 10) * _RETRY_SECONDS)


def _is_busy(error: sqlite3.OperationalError) -> bool:
    return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
