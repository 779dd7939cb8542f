"""The daemon's entry point. A client runs it with the listening socket as its stdin.

It starts the first client's Gemini before it imports the broker, so that both load in parallel.
"""

import os
import signal
import socket
import sys
from contextlib import suppress
lazy import resource

lazy import anyio

from acp_server.agents.gemini.launch import predict_launch
from acp_server.client_context import ClientContext
from acp_server.errors import BrokerError
from acp_server.processes.spawn import spawn_process
from acp_server.server import listener
lazy from acp_server import app

_FIRST_CLIENT_TIMEOUT_SECONDS = 10


def serve_in_process(client: socket.socket, hello_line: bytes) -> None:
    """Runs the broker in this process for one client, until that client disconnects."""
    anyio.run(app.serve_single_client, client, ClientContext(hello_line))


def main() -> None:
    _daemonize()
    server_socket = socket.socket(fileno=0)
    server_socket.settimeout(_FIRST_CLIENT_TIMEOUT_SECONDS)
    context = None
    while context is None:
        client, _ = server_socket.accept()
        context = listener.read_hello(client)
    early_process = None
    with suppress(BrokerError):  # The request that needs the agent reports it.
        if launch := predict_launch(context):
            early_process = spawn_process(launch)
    anyio.run(app.serve_daemon, server_socket, client, context, early_process)


def _daemonize() -> None:
    """Detaches from the spawning client, and resets inherited descriptors, signals and limits."""
    if sys.platform == "win32":
        raise NotImplementedError
    # An editor that kills its agent's process tree must not kill the other editors' daemon.
    if os.fork():
        os._exit(0)
    os.setsid()
    os.closerange(3, 4096)
    os.chdir("/")
    os.umask(0o077)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for signal_number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_DFL)
    for limit in (
        resource.RLIMIT_FSIZE,
        resource.RLIMIT_CPU,
        resource.RLIMIT_AS,
        resource.RLIMIT_DATA,
    ):
        with suppress(ValueError):
            resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)


if __name__ == "__main__":
    main()
