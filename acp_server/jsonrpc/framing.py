"""Splits a byte stream into lines, in linear time and bounded memory."""

from collections.abc import Iterator
from typing import NamedTuple

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
_HEAD_BYTES = 256


class OversizedLine(NamedTuple):
    """Replaces a line that exceeds the limit. `head`, its prefix, usually contains the id."""

    head: bytes


class LineFramer:
    def __init__(self, limit: int = MAX_MESSAGE_BYTES) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._discarding = False

    def split_lines(self, data: bytes) -> Iterator[bytes | OversizedLine]:
        """Yields each non-blank line, or `OversizedLine` as soon as a line exceeds the limit."""
        *complete_lines, remainder = data.split(b"\n")
        for line in complete_lines:
            if self._partial:
                self._partial += line
                line = self._partial.take_bytes()
            if self._discarding:
                self._discarding = False
            elif len(line) > self._limit:
                yield OversizedLine(line[:_HEAD_BYTES])
            elif line and not line.isspace():
                yield line
        if remainder and not self._discarding:
            self._partial += remainder
            if len(self._partial) > self._limit:
                head = bytes(self._partial[:_HEAD_BYTES])
                self._partial.clear()
                self._discarding = True
                yield OversizedLine(head)
