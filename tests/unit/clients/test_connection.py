import socket
import tempfile
import threading
from pathlib import Path

import pytest

from acp_clients.sdk import connection, in_process
from acp_clients.sdk.client import Client
from acp_server import hello, paths
from acp_server.jsonrpc.errors import ConnectionClosedError, RpcError


@pytest.fixture
def home(monkeypatch):
    # pytest's `tmp_path` is too long for a socket path.
    with tempfile.TemporaryDirectory(prefix="gb-") as directory:
        for name in ("HOME", "XDG_RUNTIME_DIR", "XDG_DATA_HOME", "XDG_CONFIG_HOME"):
            monkeypatch.setenv(name, directory)
        yield Path(directory)


def test_failed_daemon_is_spawned_once_and_its_log_reaches_the_broker(home, monkeypatch):
    python = home / "python"
    python.write_text('#!/bin/sh\necho >> "$HOME/spawns"\nseq 50\necho "cause $MY_TOKEN" >&2\n')
    python.chmod(0o755)
    monkeypatch.setenv("MY_TOKEN", "a-secret-value")
    monkeypatch.setattr("sys.executable", str(python))
    monkeypatch.setattr(in_process, "start_broker", lambda *args: args)

    hello_line, daemon_error = connection.connect([])

    assert (home / "spawns").read_text() == "\n"
    assert daemon_error.endswith("ends with:\n46\n47\n48\n49\n50\ncause [REDACTED]")
    assert hello.decode(hello_line)[-1][hello.DAEMON_ERROR_VARIABLE] == daemon_error


def test_exiting_daemon_is_retried(home):
    path = Path(paths.get_socket_path())
    path.parent.mkdir()

    def accept_third_connection():
        for response in (b"", b"", hello.ACCEPTED + b"ready"):
            with server.accept()[0] as client, client.makefile("rb") as reader:
                reader.readline()
                client.sendall(response)

    with socket.create_server(str(path), family=socket.AF_UNIX) as server:
        threading.Thread(target=accept_third_connection, daemon=True).start()
        client = connection.connect([])
        assert client.recv(5) == b"ready"
        client.close()


@pytest.mark.parametrize("error", [ImportError("no anyio"), None])
def test_broker_that_fails_to_start_rejects_every_request(monkeypatch, error):
    def fail_to_start(client, hello_line):
        client.close()
        if error:
            raise error

    monkeypatch.setattr(in_process, "serve_in_process", fail_to_start)
    with Client(in_process.start_broker(b"", "daemon cause"), "test") as client:
        for method in ("session/new", "session/list"):
            with pytest.raises(RpcError, match=f"failed to start.*{error or ''}\ndaemon cause"):
                client.request(method)


def test_broker_that_exits_while_serving_closes_the_connection(monkeypatch):
    monkeypatch.setattr(
        in_process, "serve_in_process", lambda client, line: client.setblocking(False)
    )
    with (
        pytest.raises(ConnectionClosedError),
        Client(in_process.start_broker(b"", None), "test") as client,
    ):
        client.request("session/new")
