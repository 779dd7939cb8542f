"""File modes: private directories, other users and a read-only home."""

import os
import socket
import sqlite3
import stat

import pytest

from acp_server import hello
from tests.support.programs import BROKER

IS_ROOT = os.geteuid() == 0
NOBODY_UID = 65534
# Root ignores a file's mode unless it drops CAP_DAC_OVERRIDE.
ENFORCE_FILE_MODES = ["setpriv", "--bounding-set=-dac_override"] * IS_ROOT


def run_as_other_user(action):
    """Returns whether `action` returns a true value in a child process of the user `nobody`."""
    if (pid := os.fork()) == 0:
        try:
            os.setuid(NOBODY_UID)
            os._exit(0 if action() else 1)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


async def test_the_socket_and_data_directories_are_private(faulty_environment):
    await (await faulty_environment.start_session()).prompt("hello")
    [path] = faulty_environment.list_sockets()
    for directory in (path.parent, faulty_environment.data_directory):
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700


@pytest.mark.root
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
async def test_another_user_cannot_access_the_socket_or_the_store(faulty_environment):
    assert IS_ROOT, "This test needs root. Deselect it with -m 'not root'."
    await (await faulty_environment.start_session()).prompt("hello")
    [path] = faulty_environment.list_sockets()
    faulty_environment.root.chmod(0o755)

    def connect_socket():
        client = socket.socket(socket.AF_UNIX)
        client.connect(str(path))
        return client

    def is_served():
        client = connect_socket()
        client.sendall(hello.encode("/", [], {}))
        return client.recv(1)

    assert run_as_other_user(lambda: os.listdir(faulty_environment.home))
    assert not run_as_other_user(
        lambda: sqlite3.connect(faulty_environment.data_directory / "sessions.db").execute("VACUUM")
    )
    assert not run_as_other_user(lambda: os.listdir(faulty_environment.data_directory))
    assert not run_as_other_user(connect_socket)
    for target in (path.parent, path):
        target.chmod(0o777)
    assert (
        run_as_other_user(connect_socket),
        run_as_other_user(is_served),
        is_served(),
    ) == (True, False, b"\n")


@pytest.mark.parametrize("is_new", [True, False], ids=["first use", "later"])
async def test_a_read_only_home_is_reported_and_loses_no_session(faulty_environment, is_new):
    if not is_new:
        faulty_environment.run_cli("exec", "echo kept")
        faulty_environment.run_cli("daemon", "stop")
    faulty_environment.run("chmod", "-R", "a-w", faulty_environment.home)
    try:
        for command in (["exec", "hello"], ["hook", "install"], ["gateway", "--port=0"]):
            result = faulty_environment.run(*ENFORCE_FILE_MODES, BROKER, *command)
            assert result.returncode
            assert str(faulty_environment.home) in result.stderr
            assert "Traceback" not in result.stderr, result.stderr
    finally:
        faulty_environment.run("chmod", "-R", "u+w", faulty_environment.home)
    assert len(faulty_environment.run_cli_json("sessions", "list")) == (not is_new)
