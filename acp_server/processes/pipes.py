"""The pipes of a process that was started outside the event loop, as a byte stream."""

import os
import threading
import time
from typing import IO

import anyio
import anyio.to_thread
from anyio.abc import ByteStream

from acp_server import platforms

# Windows cannot poll a pipe, so each read and write runs in a worker thread there.
_CAN_POLL = not platforms.is_windows()

# Each read causes a commit and a write to every client. Above this rate, which no editor can
# render, reads are delayed by up to one display frame, so that each returns a batch of lines.
_MAX_LINES_PER_SECOND = 500
_MAX_BURST_LINES = 64
_FRAME_SECONDS = 1 / 60
# After a read of this size the pipe would fill within a frame, and stall the agent.
_LARGE_READ_BYTES = 32 * 1024


class PipeStream(ByteStream):
    def __init__(self, reader: IO[bytes], writer: IO[bytes] | None = None) -> None:
        self._reader = reader
        self._writer = writer
        self._next_read_time = 0.0
        if writer and _CAN_POLL:
            os.set_blocking(writer.fileno(), False)

    async def receive(self, max_bytes: int = 65536) -> bytes:
        if (delay := self._next_read_time - time.monotonic()) > 0:
            await anyio.sleep(delay)
        if _CAN_POLL:
            await anyio.wait_readable(self._reader)
            data = self._reader.read(max_bytes)
        else:
            data = await anyio.to_thread.run_sync(
                self._reader.read, max_bytes, abandon_on_cancel=True
            )
        if not data:
            raise anyio.EndOfStream
        if len(data) < _LARGE_READ_BYTES:
            self._throttle_reads(data.count(b"\n"))
        return data

    def _throttle_reads(self, line_count: int) -> None:
        now = time.monotonic()
        start_time = max(self._next_read_time, now - _MAX_BURST_LINES / _MAX_LINES_PER_SECOND)
        self._next_read_time = min(
            start_time + line_count / _MAX_LINES_PER_SECOND, now + _FRAME_SECONDS
        )

    async def send(self, item: bytes) -> None:
        assert self._writer
        remaining = memoryview(item)
        try:
            while remaining:
                if not _CAN_POLL:
                    written_count = await anyio.to_thread.run_sync(
                        self._writer.write, remaining, abandon_on_cancel=True
                    )
                elif not (written_count := self._writer.write(remaining)):
                    await anyio.wait_writable(self._writer)
                remaining = remaining[written_count or 0 :]
        except OSError:
            raise anyio.BrokenResourceError from None

    async def send_eof(self) -> None:
        if self._writer:
            _close_pipe(self._writer)

    async def aclose(self) -> None:
        await self.send_eof()
        _close_pipe(self._reader)


def _close_pipe(pipe: IO[bytes]) -> None:
    if _CAN_POLL:
        pipe.close()
    else:  # `close` blocks until the call in an abandoned thread has returned.
        threading.Thread(target=pipe.close, daemon=True).start()
