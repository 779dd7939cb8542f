"""The lines that wait to be written to one peer."""

from collections.abc import Callable

import anyio
from anyio.abc import ByteSendStream


class SendQueue:
    """Takes lines without waiting, so that a slow reader delays nobody else."""

    def __init__(self, limit: int, before_write: Callable[[], None] | None) -> None:
        self._limit = limit
        self._before_write = before_write
        self._lines: list[bytes] = []
        self._unsent_bytes = 0
        self._filled = anyio.Event()
        self._emptied = anyio.Event()
        self._closed = False

    def put(self, line: bytes) -> bool:
        """False if the reader has fallen further behind than the limit."""
        if self._unsent_bytes > self._limit:
            return False
        if not self._closed:
            self._lines.append(line)
            self._unsent_bytes += len(line)
            self._filled.set()
        return True

    async def drained(self) -> None:
        while self._unsent_bytes:
            if self._emptied.is_set():
                self._emptied = anyio.Event()
            await self._emptied.wait()

    async def write_to(self, stream: ByteSendStream) -> None:
        """Runs until the stream breaks. Lines that gathered meanwhile leave in one write."""
        try:
            while True:
                await self._filled.wait()
                if self._before_write:
                    self._before_write()
                self._filled = anyio.Event()
                data = b"".join(self._lines)
                self._lines.clear()
                await stream.send(data)
                self._unsent_bytes -= len(data)
                if not self._unsent_bytes:
                    self._emptied.set()
        except anyio.BrokenResourceError, anyio.ClosedResourceError:
            pass
        finally:
            self._closed = True
            self._lines.clear()
            self._unsent_bytes = 0
            self._emptied.set()
