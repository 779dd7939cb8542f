"""Tells whether the owner of a session lock is alive, also on another host or in a container.

Each owner locks one byte of an empty file. The operating system, or the file server, releases that
lock when the process or its host dies. All methods block.
"""

import hashlib
import os
from contextlib import suppress

from acp_server import platforms
from acp_server.files import open_private_file

# NFS version 3 clients may send offsets as signed 32-bit integers.
_MAX_OFFSET = 2**31 - 1


class OwnerLocks:
    """A file system without locks raises no error here. SQLite reports it."""

    def __init__(self, store_path: str) -> None:
        self._path = f"{store_path}.owners"
        self._descriptor: int | None = None
        self._acquired_owners: set[bytes] = set()

    def acquire(self, encoded_owner: bytes) -> None:
        """Marks `encoded_owner` as alive until `close` or the exit of this process."""
        if encoded_owner not in self._acquired_owners:
            with suppress(OSError):
                if platforms.try_lock_byte(self._get_descriptor(), _compute_offset(encoded_owner)):
                    self._acquired_owners.add(encoded_owner)

    def is_held_by_other_process(self, encoded_owner: bytes) -> bool:
        """Call it in a write transaction, so that two processes never test at the same time."""
        if encoded_owner not in self._acquired_owners:
            with suppress(OSError):
                descriptor, offset = self._get_descriptor(), _compute_offset(encoded_owner)
                if not platforms.try_lock_byte(descriptor, offset):
                    return True
                platforms.unlock_byte(descriptor, offset)
        return False

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _get_descriptor(self) -> int:
        if self._descriptor is None:
            self._descriptor = open_private_file(self._path, os.O_RDWR | os.O_CREAT)
        return self._descriptor


def _compute_offset(encoded_owner: bytes) -> int:
    return int.from_bytes(hashlib.sha256(encoded_owner).digest()) % _MAX_OFFSET
