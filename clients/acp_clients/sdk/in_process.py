"""Runs a broker in a thread of this process, and reports over ACP if it cannot start.

The failure path uses only the standard library, since a broken dependency can be the cause.
"""

import json
import socket
import sys
import threading
from contextlib import suppress

from acp_server.jsonrpc.errors import RpcError
from acp_server.jsonrpc.framing import MAX_MESSAGE_BYTES
lazy from acp_server.daemon import serve_here


def start_broker(hello_line: bytes, daemon_error: str | None) -> socket.socket:
    """Returns a socket to a new in-process broker, which exits when the socket is closed."""
    client_socket, server_socket = socket.socketpair()
    args = (server_socket, hello_line, daemon_error)
    threading.Thread(target=_run_broker, args=args, daemon=False).start()
    return client_socket


def _run_broker(server_socket: socket.socket, hello_line: bytes, daemon_error: str | None) -> None:
    # The broker closes the socket that it is given, so it gets a duplicate.
    with server_socket, server_socket.dup() as broker_socket:
        message = "The in-process broker failed to start."
        try:
            serve_here(broker_socket, hello_line)
        except Exception as error:
            if not broker_socket.getblocking():
                raise
            message = f"The in-process broker failed to start: {type(error).__name__}: {error}"
            print(f"gemini-broker: {message}", file=sys.stderr)
        # An event loop makes a socket non-blocking before it reads. While the socket is blocking,
        # no request has been consumed, so every request can still get a response.
        if broker_socket.getblocking():
            _reject_requests(
                server_socket, RpcError("\n".join(filter(None, [message, daemon_error])))
            )


def _reject_requests(connection: socket.socket, error: RpcError) -> None:
    """Responds to each request with `error`, until the client disconnects."""
    with suppress(OSError), connection.makefile("rb") as reader:
        while line := reader.readline(MAX_MESSAGE_BYTES):
            with suppress(ValueError, RecursionError):
                match json.loads(line):
                    case {"id": request_id, "method": _}:
                        response = {"jsonrpc": "2.0", "id": request_id, "error": error.to_wire()}
                        connection.sendall(json.dumps(response).encode() + b"\n")
