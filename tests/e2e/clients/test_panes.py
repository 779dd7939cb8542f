"""`pane`, on real tmux and real zellij."""

import json
import os
import signal
from contextlib import suppress

import pytest

from tests.support.environment import kill_process, wait_until, write_file
from tests.support.programs import BROKER, NATIVE_BIN

pytestmark = pytest.mark.native


@pytest.fixture(params=["tmux", "zellij"])
def backend(environment, terminal, request):
    environment.use_native("zellij")
    environment.env["SHELL"] = "/bin/sh"
    write_file(
        environment.home / ".config/zellij/config.kdl",
        "show_startup_tips false\nshow_release_notes false\nserialization_interval 1\n",
    )
    yield request.param
    for socket in environment.root.glob("run/zellij/*/gb-*"):
        environment.run_cli("pane", "close", socket.name.removeprefix("gb-"))


def spawn_pane(environment, backend, *args, **kwargs):
    return environment.run_cli_json("pane", "spawn", "--backend", backend, *args, **kwargs)


def probe_pane(environment, pane):
    return json.loads(environment.run_cli("pane", "probe", "--json", pane["session_id"][:8]).stdout)


def wait_for_reason(environment, pane, expected):
    return wait_until(lambda: probe_pane(environment, pane)["reason"] == expected)


def list_multiplexer_sessions(environment, backend):
    return environment.run(backend, "list-sessions").stdout


async def test_pane_lifecycle(environment, terminal, backend):
    prompt = "Say $(touch pwned) #(touch pwned) 'x'; \"y\";"
    terminal.start("true")  # A tmux server that lacks the caller's environment.
    pane = spawn_pane(environment, backend, prompt, env={"GEMINI_API_KEY": "the-callers-key"})

    assert (pane["alive"], pane["backend"]) == (True, backend)
    assert environment.run_cli("pane", "wait", pane["session_id"][:3]).returncode == 0
    [pane] = environment.run_cli_json("pane", "list")
    assert pane["state"] == "idle"
    assert environment.get_last_request().get_parts()[-1]["text"] == prompt
    assert environment.get_last_request().headers["x-goog-api-key"] == "the-callers-key"
    assert not [
        process
        for process in environment.list_processes()
        if "the-callers-key" in " ".join(process.cmdline())
    ]
    assert not list(environment.root.rglob("pwned")) + list(environment.root.rglob("*.handoff"))
    [live] = environment.run_cli_json("ps")
    assert (live["pane"]["multiplexer"], live["pane"]["id"]) == (backend, pane["pane_id"])
    assert spawn_pane(environment, backend, "--resume", pane["session_id"]) == pane

    terminal.start("env", "-u", "TMUX", BROKER, "pane", "attach", pane["session_id"])
    await terminal.wait_for_text("Scripted reply.")

    environment.run_cli("pane", "close", pane["session_id"])
    assert probe_pane(environment, pane)["reason"] == "session_missing"
    assert pane["name"] not in list_multiplexer_sessions(environment, backend)
    assert environment.run_cli_json("sessions", "list")[0]["sessionId"] == pane["session_id"]


async def test_probe_reports_each_reason_and_spawn_recovers(environment, terminal, backend):
    pane = spawn_pane(environment, backend)
    new_pane_args = {
        "tmux": ["new-window", "-t", pane["name"]],
        "zellij": ["-s", pane["name"], "run", "--", "cat"],
    }
    environment.run(backend, *new_pane_args[backend])
    await kill_process(pane["pid"])
    assert environment.run_cli("pane", "probe", pane["session_id"]).stdout == "pane missing\n"

    assert spawn_pane(environment, backend, "--resume", pane["session_id"])["alive"]
    os.kill(environment.get_daemon_status()["pid"], signal.SIGKILL)
    await wait_for_reason(environment, pane, "exited")
    assert probe_pane(environment, pane)["exit_status"] == 1

    assert spawn_pane(environment, backend, "--resume", pane["session_id"])["alive"]
    if backend == "zellij":
        terminal.start("zellij", "attach", pane["name"])  # Only then does it save the session.
        await wait_until(lambda: list(environment.home.rglob("session-layout.kdl")))
        terminal.run_tmux("kill-server")  # Or its client would start the server again.
        [server] = [
            process for process in environment.list_processes() if "--server" in process.cmdline()
        ]
        await kill_process(server.pid)
        with suppress(ProcessLookupError):
            await kill_process(probe_pane(environment, pane)["pid"])
        await wait_for_reason(environment, pane, "session_exited")
        assert spawn_pane(environment, backend, "--resume", pane["session_id"])["alive"]


async def test_a_failed_spawn_removes_only_its_own_session(environment, backend):
    other = spawn_pane(environment, backend)
    owned = await environment.start_session("--no-daemon")

    result = environment.run_cli("pane", "spawn", "--backend", backend, "--resume", owned.id)

    assert (result.returncode, "another broker process" in result.stderr) == (1, True)
    assert owned.id[:8] not in list_multiplexer_sessions(environment, backend)
    assert probe_pane(environment, other)["alive"]


async def test_a_socket_path_over_zellijs_limit_is_rejected_before_spawn(environment):
    env = {
        "PATH": f"{environment.env['PATH']}:{NATIVE_BIN}",
        "ZELLIJ_SOCKET_DIR": str(environment.root / ("x" * 90)),
    }
    result = environment.run_cli("pane", "spawn", "--backend", "zellij", "Go", env=env)
    assert (result.returncode, "ZELLIJ_SOCKET_DIR" in result.stderr) == (1, True)
    assert not environment.list_processes()


async def test_panes_share_a_process_and_wait_times_out(environment, backend):
    release = environment.queue_paused_reply("Half")
    first = spawn_pane(environment, backend, "Go", "--mode", "autoEdit")
    result = environment.run_cli("pane", "wait", first["session_id"], "--timeout", "0.1")
    assert (result.returncode, "still working" in result.stderr) == (1, True)
    release()
    second = spawn_pane(environment, backend, "Go")

    for pane in (first, second):
        assert environment.run_cli("pane", "wait", pane["session_id"]).returncode == 0
    sessions = environment.run_cli_json("ps")
    assert (len(sessions), len({session["pid"] for session in sessions})) == (2, 1)


async def test_pane_in_a_named_tmux_server_is_closed_from_outside(environment, terminal):
    named_server = ("tmux", "-f", "/dev/null", "-L", "named")
    environment.run(*named_server, "new-session", "-d", "cat")
    try:
        socket = environment.run(*named_server, "display", "-p", "#{socket_path}").stdout.strip()
        pane = spawn_pane(environment, "tmux", env={"TMUX": f"{socket},1,0"})
        assert probe_pane(environment, pane)["alive"]

        assert environment.run_cli("pane", "close", pane["session_id"][:2]).stdout == "Closed.\n"

        assert pane["name"] not in environment.run(*named_server, "list-sessions").stdout
    finally:
        environment.run(*named_server, "kill-server")
