"""A blocking ACP client, for commands that send one request at a time and must start quickly."""

import _socket
import itertools
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from acp_clients.sdk.messages import (
    build_initialize_params,
    build_open_params,
    parse_session_update,
)
from acp_clients.sdk.session import OpenMode, Session
from acp_server.jsonrpc.codec import decode, encode_line
from acp_server.jsonrpc.errors import ConnectionClosedError, MethodNotFoundError, RpcError
from acp_server.jsonrpc.framing import MAX_MESSAGE_BYTES, LineFramer, OversizedLine
from acp_server.platforms import receive_interruptibly
from acp_server.protocol.content import Json

_READ_BYTES = 256 * 1024
_DISCONNECTED_MESSAGE = "The broker disconnected. Sessions are saved; try again."


class Client:
    """Calls the `on_*` callbacks while it waits for a response."""

    def __init__(
        self, connection: _socket.socket, name: str, broker_options: Json | None = None
    ) -> None:
        # Receives session updates and turn markers.
        self.on_update: Callable[[Json], None] = lambda update: None
        # Returning `None` leaves the request to the session's other clients.
        self.on_permission: Callable[[Json], Json | None] = lambda params: None
        self.on_notification: Callable[[str, Json], None] = lambda method, params: None
        self._connection = connection
        self._framer = LineFramer(2 * MAX_MESSAGE_BYTES)
        self._lines: deque[bytes | OversizedLine] = deque()
        self._request_ids = itertools.count(1)
        # The broker handles requests in order, so this response is not awaited.
        params = build_initialize_params(name, broker_options)
        self._write_message(id=next(self._request_ids), method="initialize", params=params)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._connection.close()

    def request(self, method: str, params: Json | None = None) -> Any:
        """Returns the result or raises `RpcError`. An interrupted request is cancelled."""
        request_id = next(self._request_ids)
        try:
            self._write_message(id=request_id, method=method, params=params or {})
            response = self._read_response(request_id)
        except BaseException:
            with suppress(RpcError):
                self.notify("$/cancel_request", {"requestId": request_id})
            raise
        if "error" in response:
            raise RpcError.from_wire(response["error"])
        return response["result"]

    def notify(self, method: str, params: Json) -> None:
        self._write_message(method=method, params=params)

    def open_session(
        self,
        mode: OpenMode,
        cwd: str,
        session_id: str | None = None,
        extra_params: Json | None = None,
    ) -> Session[Any]:
        params = build_open_params(cwd, session_id, extra_params)
        return Session(self, params | self.request(f"session/{mode}", params))

    def _read_response(self, request_id: int) -> Json:
        while True:
            message = self._read_message()
            if "method" in message:
                self._dispatch_message(message)
            elif message["id"] == request_id:
                return message

    def _dispatch_message(self, message: Json) -> None:
        method, params = message["method"], message["params"]
        if update := parse_session_update(method, params):
            self.on_update(update)
        elif method == "session/request_permission" and (result := self.on_permission(params)):
            self._write_message(id=message["id"], result=result)
        elif method == "_broker/progress":
            print(params["message"], file=sys.stderr)
        elif "id" in message:
            self._write_message(id=message["id"], error=MethodNotFoundError(method).to_wire())
        else:
            self.on_notification(method, params)

    def _read_message(self) -> Json:
        while not self._lines:
            try:
                data = receive_interruptibly(self._connection, _READ_BYTES)
            except ConnectionError:
                data = b""
            if not data:
                raise ConnectionClosedError(_DISCONNECTED_MESSAGE)
            self._lines.extend(self._framer.split_lines(data))
        line = self._lines.popleft()
        if isinstance(line, OversizedLine):
            raise RpcError(f"The broker sent a message over {2 * MAX_MESSAGE_BYTES} bytes.")
        message: Json = decode(line)
        return message

    def _write_message(self, **fields: Any) -> None:
        try:
            self._connection.sendall(encode_line({"jsonrpc": "2.0", **fields}))
        except ConnectionError:
            raise ConnectionClosedError(_DISCONNECTED_MESSAGE) from None
