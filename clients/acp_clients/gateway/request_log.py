"""Logs one line for each request. No field holds text that a caller or the model chose."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger(__name__)

_current_fields: ContextVar[dict[str, object]] = ContextVar("request_log_fields")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")


@contextmanager
def log_request(method: str, route: str = "-") -> Iterator[None]:
    """Logs the fields that `add_log_fields` adds inside the block."""
    fields: dict[str, object] = {"method": method, "route": route}
    start_time = time.monotonic()
    with _current_fields.set(fields):
        try:
            yield
        finally:
            fields["duration_ms"] = round((time.monotonic() - start_time) * 1000)
            log.info(" ".join(f"{name}={value}" for name, value in fields.items()))


def add_log_fields(**fields: object) -> None:
    _current_fields.get().update(fields)


class RequestLogMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_and_record(message: Message) -> None:
            if message["type"] == "websocket.accept" or "status" in message:
                add_log_fields(status=message.get("status", 101))
            await send(message)

        method = scope.get("method", "GET")
        with log_request(method if method in _METHODS else "-"):
            try:
                await self._app(scope, receive, send_and_record)
            finally:
                if route := scope.get("route"):
                    add_log_fields(route=route.path)
