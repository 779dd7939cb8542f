"""The storage error type, and the translation of SQLite and OS errors into it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

# Any other exception is caused by the statement or its values, so a retry cannot succeed.
_STATEMENT_ERRORS = (sqlite3.IntegrityError, sqlite3.ProgrammingError, sqlite3.DataError)


class StorageError(Exception):
    """The store cannot be used. `message` gives the user the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class DamagedStoreError(StorageError):
    def __init__(self, path: str, cause: object) -> None:
        super().__init__(
            f"The session store {path} is damaged ({cause}) and was left as it is. "
            "Restore it from a backup, or move it away to start a new one."
        )


class CorruptDataError(Exception):
    """Stored bytes cannot be decoded, although SQLite reports no error."""


@contextmanager
def translate_errors(path: str) -> Iterator[None]:
    """Raises `StorageError` for failures of the file at `path`, its disk or its locks."""
    try:
        yield
    except _STATEMENT_ERRORS:
        raise
    except CorruptDataError as error:
        raise DamagedStoreError(path, error) from error
    except (sqlite3.DatabaseError, OSError, MemoryError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise DamagedStoreError(path, error) from error
        may_be_full = code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
        hint = " The disk may be full: free some space and try again." if may_be_full else ""
        cause = str(error) or "out of memory"
        raise StorageError(f"Cannot use the session store {path}: {cause}.{hint}") from error
