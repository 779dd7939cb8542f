"""Atomic writes and path containment."""

import os
from contextlib import suppress

from acp_server import platforms


def write_atomically(path: str | os.PathLike[str], data: bytes, *, durable: bool = True) -> None:
    """Replaces `path` with a file of mode 0600 that contains `data`. A failure changes nothing."""
    directory, name = os.path.split(path)
    os.makedirs(directory, exist_ok=True)
    temporary_path = os.path.join(directory, f".{name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary_path, "xb", opener=open_private_file) as file:
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        platforms.replace_file(temporary_path, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary_path)
        raise


def open_private_file(path: str, flags: int) -> int:
    """Returns a descriptor. A file that `flags` creates has mode 0600."""
    return os.open(path, flags, 0o600)


def is_within(path: str | os.PathLike[str], *directories: str | os.PathLike[str]) -> bool:
    """Returns whether `path`, with its symlinks resolved, is in one of `directories`."""
    prefixes = tuple(os.path.join(os.path.realpath(directory), "") for directory in directories)
    return os.path.join(os.path.realpath(path), "").startswith(prefixes)
