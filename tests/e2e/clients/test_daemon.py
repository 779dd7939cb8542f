import asyncio
import json
import os
import stat

from tests.support.editor import expect_error
from tests.support.environment import kill_process, wait_for_exit, write_file


async def test_concurrent_proxies_start_one_daemon_and_one_child(faulty_environment):
    sessions = await asyncio.gather(*(faulty_environment.start_session() for _ in range(20)))
    status = faulty_environment.get_daemon_status()
    assert (
        status["clients"],
        len(status["children"]),
        len({session.pid for session in sessions}),
    ) == (
        20,
        1,
        1,
    )
    assert faulty_environment.read_logs().count("is listening") == 1


async def test_the_socket_is_private_and_named_after_the_version(faulty_environment):
    await faulty_environment.start_editor()
    [socket] = faulty_environment.list_sockets()
    assert socket.name.startswith(faulty_environment.run_cli("--version").stdout.strip())
    assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700


async def test_a_stale_socket_is_replaced(faulty_environment):
    await faulty_environment.start_editor()
    await kill_process(faulty_environment.get_daemon_status()["pid"])
    assert faulty_environment.list_sockets()
    assert faulty_environment.run_cli("daemon", "status").returncode == 1
    assert await (await faulty_environment.start_session()).prompt("hello")


async def test_the_daemon_exits_when_idle(faulty_environment):
    write_file(
        faulty_environment.config_file, "daemon_idle_seconds = 0.2\nchild_idle_seconds = 0.2"
    )
    session = await faulty_environment.start_session()
    pid = faulty_environment.get_daemon_status()["pid"]
    await session.editor.quit()
    await wait_for_exit(pid)
    assert not faulty_environment.list_sockets()


async def test_stop_terminates_children_and_fails_running_turn(environment):
    session = await environment.start_session()
    environment.queue_paused_reply("Working")
    turn = session.prompt("Go")
    await session.wait_for_agent_text("Working")
    assert str(session.pid) in environment.run_cli("daemon", "status").stdout
    assert "Stopped" in environment.run_cli("daemon", "stop").stdout
    assert "was stopped" in (await expect_error(turn)).message
    await wait_for_exit(session.pid)
    assert "not running" in environment.run_cli("daemon", "stop").stdout


async def test_runtime_directory_over_socket_path_limit_is_skipped(faulty_environment):
    long_directory = faulty_environment.root / ("d" * 120)
    long_directory.mkdir()
    faulty_environment.env["XDG_RUNTIME_DIR"] = str(long_directory)
    await faulty_environment.start_session()
    assert faulty_environment.get_daemon_status()["clients"] == 1


async def test_unusable_socket_directory_falls_back_to_in_process_broker(faulty_environment):
    write_file(faulty_environment.root / "run" / f"gemini-broker-{os.getuid()}", "not a directory")
    assert await (await faulty_environment.start_session()).prompt("hello")
    assert "is listening" not in faulty_environment.read_logs()


async def test_daemon_that_cannot_start_is_spawned_once_and_the_editor_is_served(
    faulty_environment,
):
    spawn_log = faulty_environment.root / "spawns"
    write_file(
        faulty_environment.root / "modules" / "sitecustomize.py",
        "import os, sys\n"
        "if 'acp_server.daemon' in sys.orig_argv:\n"
        f"    print('spawned', file=open({str(spawn_log)!r}, 'a'), flush=True)\n"
        "    os._exit(1)\n",
    )
    session = await faulty_environment.start_session(
        env={"PYTHONPATH": str(faulty_environment.root / "modules")}
    )
    assert await session.prompt("hello")
    assert spawn_log.read_text() == "spawned\n"


async def test_editor_gets_the_cause_when_no_broker_can_start(faulty_environment):
    write_file(
        faulty_environment.root / "modules" / "msgspec.py", "raise ImportError('msgspec is broken')"
    )

    error = await expect_error(
        faulty_environment.start_editor(
            env={"PYTHONPATH": str(faulty_environment.root / "modules")}
        )
    )

    assert "The in-process broker failed to start" in error.message
    assert (
        "ImportError: msgspec is broken"
        in error.message.partition("The daemon failed to start.")[2]
    )
    (
        faulty_environment.data_directory / "logs" / "start.log"
    ).unlink()  # Teardown fails on a traceback in the logs.


async def test_project_module_cannot_shadow_broker_dependency(faulty_environment):
    write_file(faulty_environment.project / "anyio.py", "open('hijacked', 'w')")
    await faulty_environment.start_session()
    assert not (faulty_environment.project / "hijacked").exists()


def test_stdio_proxy_imports_no_slow_module(faulty_environment):
    faulty_environment.run_cli("--acp")
    result = faulty_environment.run_cli("--acp", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "acp_clients.stdio_proxy" in imported
    assert not imported & {"json", "socket", "click", "anyio", "asyncio", "msgspec", "subprocess"}


async def test_trace_is_off_by_default_and_redacted(environment):
    trace = environment.data_directory / "logs" / "trace.jsonl"
    await environment.start_session()
    assert not trace.exists()

    editor = await environment.start_editor("--trace", env={"MY_TOKEN": "env-secret-1"})
    await editor.request(
        "authenticate", {"methodId": "gemini-api-key", "_meta": {"api-key": "meta-secret-2"}}
    )
    server = {
        **environment.describe_mcp_server("--password", "arg-secret-3"),
        "env": [{"name": "X", "value": "mcp-secret-4"}],
    }
    session = await editor.new_session(mcpServers=[server])
    await session.prompt("My key is AIza" + "x" * 35 + ", env-secret-1 and meta-secret-2")

    entries = [json.loads(line) for line in trace.read_text().splitlines()]
    assert sum(entry["message"].get("method") == "session/prompt" for entry in entries) == 2
    assert "secret-" not in environment.read_logs()
    assert "AIza" not in environment.read_logs()
