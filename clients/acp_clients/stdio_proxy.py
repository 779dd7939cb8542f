"""`gemini-broker --acp`: copies bytes between stdio and the broker without parsing them."""

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`.
import _socket
import _thread
import os
import sys

from acp_clients.sdk.connection import connect

_CHUNK_BYTES = 256 * 1024


def run_proxy(args: list[str]) -> None:
    """Proxies until either side disconnects, then exits the process."""
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    if sys.platform != "win32":  # Some editors pass non-blocking pipes.
        os.set_blocking(0, True)
        os.set_blocking(1, True)
    broker = connect(args)
    editor_disconnected: list[bool] = []
    _thread.start_new_thread(_copy_input, (broker, editor_disconnected))
    try:
        while data := broker.recv(_CHUNK_BYTES):
            remaining = memoryview(data)
            while remaining:
                remaining = remaining[os.write(1, remaining) :]
    except BrokenPipeError:
        editor_disconnected.append(True)
    except OSError:
        pass
    if not editor_disconnected:
        print(
            "gemini-broker: the broker disconnected. Reconnect; sessions are saved.",
            file=sys.stderr,
        )
    _shutdown_socket(broker, _socket.SHUT_RDWR)
    sys.exit(0 if editor_disconnected else 1)


def _copy_input(broker: _socket.socket, editor_disconnected: list[bool]) -> None:
    try:
        while data := os.read(0, _CHUNK_BYTES):
            broker.sendall(data)
        editor_disconnected.append(True)
    except OSError:
        pass
    _shutdown_socket(broker, _socket.SHUT_WR)


def _shutdown_socket(broker: _socket.socket, direction: int) -> None:
    try:  # noqa: SIM105 - contextlib takes longer to import than this whole module
        broker.shutdown(direction)
    except OSError:
        pass
