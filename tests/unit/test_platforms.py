"""Platform differences. Windows is simulated by changing `sys.platform`."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import anyio
import pytest

from acp_server import files, hello, logs, platforms
from acp_server.agents.gemini import locate
from acp_server.agents.gemini.chat_files import chat_paths
from acp_server.client_context import ClientContext
from acp_server.identity.homes import get_gemini_home
from acp_server.processes import pipes
from tests.support.environment import write_file

SCRIPT_PATH = r"node_modules\@google\gemini-cli\bundle\gemini.js"


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(platforms, "is_windows", lambda: True)


def write_program(path, text="#!/bin/sh\n"):
    write_file(path, text).chmod(0o755)
    return str(path)


def test_relative_path_entries_are_not_searched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("git", "tools/git"):
        write_program(tmp_path / name)
    expected = write_program(tmp_path / "bin" / "git")
    write_file(tmp_path / "data" / "git", "not executable")
    (tmp_path / "other" / "git").mkdir(parents=True)

    search_path = f":.:tools:{tmp_path}/data:{tmp_path}/other:{tmp_path}/bin"
    assert platforms.find_executable("git", search_path) == expected
    assert platforms.find_executable("./git", "") == "./git"
    with pytest.raises(FileNotFoundError, match="git is not on PATH"):
        platforms.require_executable("git", {"PATH": "."})


def test_windows_finds_a_shim_on_path_and_none_in_the_workspace(windows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("npm.cmd", "git.exe", "bin/npm"):
        write_program(tmp_path / name)
    expected = write_program(tmp_path / "bin" / "npm.cmd")

    for name in ("npm", "npm.cmd", f"{tmp_path}/bin/npm"):
        assert platforms.find_executable(name, f'"{tmp_path}/bin"') == expected
    assert platforms.find_executable("git", f"{tmp_path}/bin") is None


@pytest.mark.parametrize("variable", ["%dp0%", "%~dp0"])
def test_windows_runs_the_script_of_a_shim(windows, isolated_home, tmp_path, variable):
    script = write_file(tmp_path / "npm" / SCRIPT_PATH.replace("\\", "/"), "")
    manifest = '{"name": "@google/gemini-cli", "version": "0.72.0"}'
    write_file(script.parents[1] / "package.json", manifest)
    shim = f'IF EXIST "{variable}\\node.exe" (\n"%_prog%"  "{variable}\\{SCRIPT_PATH}" %*\n'
    write_program(tmp_path / "npm" / "gemini.cmd", shim)
    node = write_program(tmp_path / "nodejs" / "node.exe")
    env = {"PATH": f"{tmp_path}/npm:{tmp_path}/nodejs"}

    binary = locate.find_configured(ClientContext(hello.encode(str(tmp_path), [], env)))

    assert (binary.command, binary.version) == ([node, str(script)], "0.72.0")


def test_windows_agents_do_not_search_the_workspace(windows):
    command = ["/bin/sh", "-c", "echo $NoDefaultCurrentDirectoryInExePath"]
    assert platforms.start_process_group(command, "/", {}, 0).communicate()[0] == b"1\n"


async def test_windows_closes_a_pipe_while_a_read_is_blocked(monkeypatch):
    """A buffered reader has a lock like that of a descriptor in Windows' C runtime."""
    monkeypatch.setattr(pipes, "_CAN_POLL", False)
    read_descriptor, write_descriptor = os.pipe()
    with open(write_descriptor, "wb"):
        stream = pipes.PipeStream(open(read_descriptor, "rb"))  # noqa: SIM115
        with anyio.move_on_after(0.05) as scope:
            await stream.receive()
        await stream.aclose()
    assert scope.cancelled_caught


def test_windows_command_lines_keep_backslashes(windows):
    argv = platforms.split_command_line(r'"C:\Program Files\agent.exe" --config C:\new\a.json')
    assert argv == [r"C:\Program Files\agent.exe", "--config", r"C:\new\a.json"]


def test_windows_home_is_the_user_profile(windows):
    assert get_gemini_home({"HOME": "/msys", "USERPROFILE": "/profile"}) == "/profile/.gemini"


def test_windows_project_directories_ignore_case(windows, tmp_path):
    write_file(tmp_path / "tmp" / "app" / chat_paths.PROJECT_ROOT_FILE, "/users/me/app")
    assert chat_paths.get_project_directory(tmp_path, "/Users/Me/App").name == "app"
    assert chat_paths.get_project_directory(tmp_path, "/Other/App").name == "app-1"
    assert chat_paths.get_project_directory(tmp_path, "/other/APP").name == "app-1"


@pytest.mark.parametrize(("failure_count", "expected"), [(3, b"new"), (1000, b"old")])
def test_windows_replacement_waits_for_a_reader(
    windows, tmp_path, monkeypatch, failure_count, expected
):
    path, replace, failures = write_file(tmp_path / "file", "old"), os.replace, []

    def replace_unless_open(*args):
        if len(failures) < failure_count:
            failures.append(PermissionError())
            raise failures[-1]
        replace(*args)

    monkeypatch.setattr(os, "replace", replace_unless_open)
    monkeypatch.setattr(platforms, "_WINDOWS_POLL_SECONDS", 0)
    if expected == b"old":
        with pytest.raises(PermissionError):
            files.write_atomically(path, b"new")
    else:
        files.write_atomically(path, b"new")

    assert [file.read_bytes() for file in tmp_path.iterdir()] == [expected]


def test_windows_logs_are_closed_between_records(windows, tmp_path):
    handler = logs._create_rotating_handler(str(tmp_path / "log"), megabytes=1)
    for message in ("first", "second"):
        handler.handle(logging.makeLogRecord({"msg": message}))
        assert handler.stream is None
    assert (tmp_path / "log").read_text() == "first\nsecond\n"


def test_windows_runs_a_signal_handler_during_a_receive(windows, monkeypatch):
    """`raise_signal` in another thread interrupts no system call, as on Windows."""
    client, server = socket.socketpair()
    previous_handler = signal.signal(signal.SIGINT, lambda *_: server.sendall(b"handled"))
    monkeypatch.setattr(platforms, "sys", type("System", (), {"platform": "win32"}))
    try:
        threading.Timer(0.01, platforms.interrupt_main_thread).start()
        with client, server:
            assert platforms.receive_interruptibly(client, 100) == b"handled"
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def test_windows_stops_a_process_tree(monkeypatch):
    command = ["sh", "-c", "sleep 1000 & echo started; wait"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        monkeypatch.setattr(platforms, "sys", type("System", (), {"platform": "win32"}))
        platforms.stop_process_group(process.pid, force=False)
        assert process.stdout.read() == b""  # Both processes have closed the pipe.


def test_help_and_the_broker_import_without_posix_modules():
    code = (
        "import psutil, sys; sys.modules |= dict.fromkeys(['fcntl', 'resource', 'pwd', 'grp'])\n"
        "import acp_server.app, acp_server.daemon, acp_clients.main\n"
        "sys.argv[1:] = ['--help']; acp_clients.main.main()"
    )
    assert "worktree" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_no_module_searches_for_programs_by_itself():
    root = Path(__file__).parents[2]
    sources = [*(root / name).rglob("*.py") for name in ("acp_server", "clients")]
    assert [path for path in sources if "shutil.which(" in path.read_text()] == []
