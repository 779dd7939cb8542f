"""Connects to a broker: the user's daemon, started on demand, or one in this process.

Every warm start runs this module, so its eager imports are built in or already loaded.
"""

import _socket
import os
import sys

from acp_server import hello, paths, platforms
lazy from acp_clients.sdk import in_process
lazy from acp_server.redaction import Redactor

# Bounds reconnections to daemons that are shutting down. A client spawns at most one daemon.
_MAX_CONNECT_ATTEMPTS = 12
_ACCEPT_TIMEOUT_SECONDS = 20
_LISTEN_BACKLOG = 256
_MAX_LOG_TAIL_LENGTH = 2000
_MAX_LOG_TAIL_LINES = 6


def connect(args: list[str]) -> _socket.socket:
    """Returns a socket that is ready for ACP. `args` are the broker's and Gemini's flags."""
    env, daemon_error = dict(os.environ), None
    env.pop(hello.DAEMON_ERROR_VARIABLE, None)  # An agent's tools can inherit it.
    if hello.NO_DAEMON not in args and not platforms.is_windows():
        try:
            return _connect_to_daemon(_encode_hello(args, env))
        except OSError as error:
            daemon_error = env[hello.DAEMON_ERROR_VARIABLE] = str(error)
            print(f"gemini-broker: running without the daemon: {error}", file=sys.stderr)
    return in_process.start_broker(_encode_hello(args, env), daemon_error)


def connect_if_running() -> _socket.socket | None:
    """Returns a socket to the daemon, or `None` if no daemon is running."""
    path = paths.get_socket_path()
    if platforms.is_windows() or not os.path.exists(path):
        return None
    paths.make_private_directory(os.path.dirname(path))
    connection, hello_line = _try_connect(path), _encode_hello([], dict(os.environ))
    return connection if connection and _send_hello(connection, hello_line) else None


def _encode_hello(args: list[str], env: dict[str, str]) -> bytes:
    try:
        cwd = os.getcwd()
    except FileNotFoundError:
        cwd = os.sep
    return hello.encode(cwd, args, env)


def _connect_to_daemon(hello_line: bytes) -> _socket.socket:
    path = paths.get_socket_path()
    paths.make_private_directory(os.path.dirname(path))
    for _ in range(_MAX_CONNECT_ATTEMPTS):
        connection, has_spawned = _try_connect(path), False
        if connection is None:
            connection, has_spawned = _connect_or_spawn(path)
        if connection and _send_hello(connection, hello_line):
            return connection
        if has_spawned:
            raise ConnectionError(_describe_start_failure())
    raise ConnectionError(f"The daemon at {path} closed {_MAX_CONNECT_ATTEMPTS} connections.")


def _try_connect(path: str) -> _socket.socket | None:
    """Returns `None` if no process is listening on `path`."""
    if sys.platform == "win32":
        raise NotImplementedError
    connection = _socket.socket(_socket.AF_UNIX)
    connection.settimeout(_ACCEPT_TIMEOUT_SECONDS)
    try:
        connection.connect(path)
    except FileNotFoundError, ConnectionRefusedError:
        connection.close()
        return None
    return connection


def _send_hello(connection: _socket.socket, hello_line: bytes) -> bool:
    """Returns whether the daemon accepted. Otherwise it is exiting, and `connection` is closed."""
    try:
        connection.sendall(hello_line)
        if connection.recv(1) == hello.ACCEPTED:
            connection.settimeout(None)
            return True
    except ConnectionError:
        pass
    except TimeoutError:
        connection.close()
        raise TimeoutError(f"The daemon did not respond in {_ACCEPT_TIMEOUT_SECONDS} s.") from None
    connection.close()
    return False


def _connect_or_spawn(path: str) -> tuple[_socket.socket | None, bool]:
    """Returns a connection, and whether this call spawned the daemon.

    The socket is listening before the daemon is spawned, so no client has to poll.
    """
    if sys.platform == "win32":
        raise NotImplementedError
    with open(path + ".lock", "w") as lock:
        platforms.lock_file(lock.fileno())
        if connection := _try_connect(path):
            return connection, False
        if os.path.lexists(path):
            os.unlink(path)
        log_path = os.path.join(paths.make_data_directory("logs"), "start.log")
        server_socket = _socket.socket(_socket.AF_UNIX)
        try:
            server_socket.bind(path)
            server_socket.listen(_LISTEN_BACKLOG)
            connection = _try_connect(path)
            # -P prevents a module in the user's project from shadowing one of the broker's.
            command = [sys.executable, "-P", "-m", "acp_server.daemon"]
            file_actions = [
                (os.POSIX_SPAWN_DUP2, server_socket.fileno(), 0),
                (os.POSIX_SPAWN_OPEN, 1, log_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ]
            pid = os.posix_spawn(command[0], command, os.environ, file_actions=file_actions)
        finally:
            server_socket.close()
    os.waitpid(pid, 0)  # It exits after forking the daemon.
    return connection, True


def _describe_start_failure() -> str:
    """Returns an error message with the redacted last lines of start.log."""
    log_path = paths.get_data_path("logs", "start.log")
    with open(log_path, errors="replace") as log:
        log_text = Redactor(os.environ).redact_text(log.read())
    # NUL is the hello line's field separator.
    lines = log_text[-_MAX_LOG_TAIL_LENGTH:].replace("\0", "").strip().splitlines()
    if not lines:
        return f"The daemon exited during startup and wrote nothing to {log_path}."
    return "\n".join(
        [f"The daemon failed to start. {log_path} ends with:", *lines[-_MAX_LOG_TAIL_LINES:]]
    )
