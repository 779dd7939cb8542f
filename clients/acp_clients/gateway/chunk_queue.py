"""Buffers one response's chunks, so that a slow caller never blocks the shared connection."""

import anyio

from acp_clients.gateway.errors import ApiError
from acp_server.jsonrpc.codec import encode
from acp_server.protocol.content import Json

MAX_RESPONSE_BYTES = 64 * 2**20


class ChunkQueue:
    def __init__(self, silence_timeout_seconds: float) -> None:
        self._silence_timeout_seconds = silence_timeout_seconds
        self._last_chunk_time = anyio.current_time()
        self._chunks: list[Json] = []
        self._total_bytes = 0
        self._is_closed = False
        self._error: ApiError | None = None
        self._changed = anyio.Event()

    def put(self, chunk: Json) -> None:
        self._total_bytes += len(encode(chunk))
        if self._total_bytes > MAX_RESPONSE_BYTES:
            message = f"Gemini's response exceeds {MAX_RESPONSE_BYTES // 2**20} MB."
            self.close(ApiError(502, "server_error", message))
        elif not self._is_closed:
            self._chunks.append(chunk)
            self._last_chunk_time = anyio.current_time()
            self._changed.set()

    def close(self, error: ApiError | None = None) -> None:
        if not self._is_closed:
            self._is_closed, self._error = True, error
            self._changed.set()

    async def take_all(self, timeout_seconds: float) -> list[Json] | None:
        """Returns the queued chunks, an empty list after `timeout_seconds`, or `None` at the end.

        Raises the response's error after the chunks that precede it.
        """
        if not self._chunks and not self._is_closed:
            self._changed = anyio.Event()
            silence_deadline = self._last_chunk_time + self._silence_timeout_seconds
            with anyio.move_on_at(min(silence_deadline, anyio.current_time() + timeout_seconds)):
                await self._changed.wait()
            if not self._chunks and anyio.current_time() >= silence_deadline:
                message = f"Gemini sent nothing for {self._silence_timeout_seconds:g} s."
                self.close(ApiError(504, "timeout", message))
        chunks, self._chunks = self._chunks, []
        if chunks or not self._is_closed:
            return chunks
        if self._error:
            raise self._error
        return None
