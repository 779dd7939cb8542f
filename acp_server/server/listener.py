"""Authenticates a connection to the daemon's socket, and reads its hello line."""

import socket

from acp_server import hello, platforms
from acp_server.client_context import ClientContext

_HELLO_TIMEOUT_SECONDS = 10


def read_hello(client: socket.socket) -> ClientContext | None:
    """Blocks until the hello line is read. Closes `client` and returns None if it is rejected."""
    try:
        if platforms.get_peer_user_id(client) == platforms.get_user_id():
            client.settimeout(_HELLO_TIMEOUT_SECONDS)
            # A client sends nothing more until it is accepted, so this cannot read too far.
            with client.makefile("rb") as reader:
                return ClientContext(reader.readline(hello.MAX_BYTES))
    except OSError, ValueError:
        pass
    client.close()
    return None
