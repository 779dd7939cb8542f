"""Reads and writes workspace files on disk. A failed write leaves the file as it was. Blocking."""

import errno
import os
import shutil
import stat
import tempfile
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

# Gemini's `read_file` has the same limit.
MAX_FILE_BYTES = 20 * 2**20
DEFAULT_MODE = 0o666


class DiskFile(NamedTuple):
    data: bytes
    mode: int


class StaleContentError(Exception):
    """The file or the editor's buffer has changed since it was read."""


def are_different(first: DiskFile | None, second: DiskFile | None) -> bool:
    """Of the mode, only whether the file is executable counts, since git knows no more."""
    if first and second:
        return first.data != second.data or bool((first.mode ^ second.mode) & stat.S_IXUSR)
    return first != second


def read_file(path: str) -> DiskFile | None:
    """Returns None if there is no such file. Raises `OSError` for a special or too large one."""
    try:
        status = os.stat(path)
    except FileNotFoundError, NotADirectoryError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file")
    if status.st_size > MAX_FILE_BYTES:
        raise OSError(errno.EFBIG, f"it is larger than {MAX_FILE_BYTES // 2**20} MB")
    return DiskFile(Path(path).read_bytes(), stat.S_IMODE(status.st_mode))


def write_file(path: str, expected: bytes | None, data: bytes, new_file_mode: int) -> None:
    """Replaces the content `expected` with `data`. `path` has no symlinks."""
    if expected is None:
        _create_file(path, data, new_file_mode)
        return
    with FileIO(path, "r+") as file:  # Fails for a read-only file, which a rename would replace.
        if file.readall() != expected:
            raise StaleContentError
        status = os.fstat(file.fileno())
        if status.st_nlink == 1:
            with suppress(PermissionError):  # The directory or the owner is another user's.
                _replace_file(path, data, status)
                return
        _overwrite_file(file, expected, data)


def find_missing_directory(path: str) -> str | None:
    """Returns the outermost ancestor of `path` that does not exist."""
    missing = (parent for parent in reversed(Path(path).parents) if not parent.exists())
    return next(map(str, missing), None)


def make_directories(directory: str, umask: int) -> None:
    if not os.path.isdir(directory):
        make_directories(os.path.dirname(directory), umask)
        os.mkdir(directory, 0o700)
        os.chmod(directory, 0o777 & ~umask)  # The daemon's own umask must not apply.


def remove_empty_directories(path: str, outermost: str) -> None:
    """Removes the empty ancestors of `path`, up to and including `outermost`."""
    with suppress(OSError):
        for parent in Path(path).parents:
            if parent.is_relative_to(outermost) and parent.exists():
                parent.rmdir()


def _create_file(path: str, data: bytes, mode: int) -> None:
    try:
        file = FileIO(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600))
    except FileExistsError:
        raise StaleContentError from None
    with file:
        try:
            _write_at(file, 0, data)
            os.chmod(path, mode)
        except OSError:
            os.unlink(path)
            raise


def _replace_file(path: str, data: bytes, status: os.stat_result) -> None:
    descriptor, temporary_path = tempfile.mkstemp(".tmp", ".", os.path.dirname(path))
    try:
        with FileIO(descriptor, "w") as file:
            shutil.copystat(path, temporary_path)
            own_status = os.fstat(descriptor)
            if (own_status.st_uid, own_status.st_gid) != (status.st_uid, status.st_gid):
                shutil.chown(temporary_path, status.st_uid, status.st_gid)
            _write_at(file, 0, data)
            file.truncate()  # Updates the copied modification time even if `data` is empty.
            os.fsync(descriptor)
        os.replace(temporary_path, path)
    except OSError:
        os.unlink(temporary_path)
        raise


def _overwrite_file(file: FileIO, previous: bytes, data: bytes) -> None:
    """Grows the file first, so that a full disk is found before any byte has been replaced."""
    try:
        _write_at(file, len(previous), data[len(previous) :])
    except OSError:
        file.truncate(len(previous))
        raise
    try:
        _write_at(file, 0, data[: len(previous)])
    except OSError:
        file.truncate(len(previous))
        _write_at(file, 0, previous)
        raise
    file.truncate(len(data))


def _write_at(file: FileIO, offset: int, data: bytes) -> None:
    file.seek(offset)
    remaining = memoryview(data)
    while remaining:
        remaining = remaining[file.write(remaining) :]
