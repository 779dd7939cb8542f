"""Limits the number and size of running requests."""

from collections.abc import Iterator
from contextlib import contextmanager

from acp_clients.gateway.errors import ApiError
from acp_server.jsonrpc.framing import MAX_MESSAGE_BYTES

# A request is one JSON-RPC message, with an envelope.
MAX_REQUEST_BYTES = MAX_MESSAGE_BYTES - 2**20
# The connections to the broker and to Gemini close at a backlog of twice `MAX_MESSAGE_BYTES`.
MAX_TOTAL_BYTES = 2 * MAX_REQUEST_BYTES


def check_request_size(size_bytes: int) -> None:
    if size_bytes > MAX_REQUEST_BYTES:
        message = f"The request and its stored history exceed {MAX_REQUEST_BYTES // 2**20} MB."
        raise ApiError(413, "request_too_large", message)


class RequestLimiter:
    def __init__(self, max_requests: int) -> None:
        self._max_requests = max_requests
        self._request_sizes: list[int] = []

    @contextmanager
    def reserve(self, size_bytes: int) -> Iterator[None]:
        """Counts a request as running inside the block. Raises `ApiError` if it exceeds a limit."""
        check_request_size(size_bytes)
        if len(self._request_sizes) >= self._max_requests:
            message = f"{self._max_requests} requests are running, which is the gateway's limit."
            raise ApiError(429, "rate_limit_exceeded", message)
        if sum(self._request_sizes) + size_bytes > MAX_TOTAL_BYTES:
            message = f"The running requests would exceed {MAX_TOTAL_BYTES // 2**20} MB in total."
            raise ApiError(429, "rate_limit_exceeded", message)
        self._request_sizes.append(size_bytes)
        try:
            yield
        finally:
            self._request_sizes.remove(size_bytes)
