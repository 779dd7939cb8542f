import os
import signal

import pytest

from tests.support.editor import expect_error
from tests.support.environment import is_running, kill_process, wait_for_exit, write_file
from tests.support.programs import GEMINI, UNSUPPORTED_GEMINI


async def test_each_project_uses_its_own_key_and_edits_to_it_apply(environment):
    editor = await environment.start_editor(env={"GEMINI_API_KEY": None})
    first, second = environment.make_directory("first"), environment.make_directory("second")
    for directory, key in ((first, "key-one"), (second, "key-two"), (first, "key-new")):
        write_file(directory / ".env", f"export GEMINI_API_KEY='{key}'\r\n")
        await (await editor.new_session(cwd=str(directory))).prompt("Hi")
        assert environment.get_last_request().headers["x-goog-api-key"] == key


async def test_each_startup_input_gets_a_separate_process(faulty_environment):
    pids = [(await faulty_environment.start_session()).pid]
    assert (
        await faulty_environment.start_session(env={"SHLVL": "7", "TMUX_PANE": "%3", "OLDPWD": "/"})
    ).pid == pids[0]
    pids.append(
        (await faulty_environment.start_session(env={"HTTPS_PROXY": "http://127.0.0.1:9"})).pid
    )
    pids.append((await faulty_environment.start_session("--debug")).pid)
    pids.append(
        (await faulty_environment.start_session(cwd=faulty_environment.make_directory("other"))).pid
    )
    changes = [
        lambda: faulty_environment.set_gemini_settings(ui={"theme": "x"}),
        lambda: write_file(
            faulty_environment.project / ".gemini" / "settings.json", "{} // comment"
        ),
        lambda: write_file(faulty_environment.project / ".env", "A=1"),
        faulty_environment.use_faulty_agent,
        faulty_environment.remove_trust_rules,
    ]
    for change in changes:
        change()
        pids.append((await faulty_environment.start_session()).pid)
    assert len(set(pids)) == len(pids)


async def test_an_upgrade_of_gemini_gets_a_new_child(environment):
    environment.env["GEMINI_BROKER_AUTO_INSTALL"] = "false"
    first = await environment.start_session()
    environment.use_gemini(UNSUPPORTED_GEMINI)
    error = await expect_error(first.editor.new_session())
    assert "0.61.0" in error.message

    environment.install_program("gemini", f'exec node {GEMINI} "$@"')
    assert (await first.editor.new_session()).pid != first.pid
    assert (await first.prompt("Hi"))["stopReason"] == "end_turn"


async def test_only_the_four_newest_idle_children_are_kept(faulty_environment):
    editor = await faulty_environment.start_editor(cwd=faulty_environment.home)
    sessions = [
        await editor.new_session(cwd=str(faulty_environment.make_directory(str(n))))
        for n in range(6)
    ]
    for session in sessions[:5]:
        await session.request("close")
    await wait_for_exit(sessions[0].pid)
    assert all(is_running(session.pid) for session in sessions[1:])


async def test_an_idle_child_stops_and_a_busy_one_does_not(faulty_environment):
    editor = await faulty_environment.start_editor("--child-idle-seconds", "0.2")
    busy = await editor.new_session()
    idle = await editor.new_session(cwd=str(faulty_environment.make_directory("idle")))
    await idle.request("close")
    await wait_for_exit(idle.pid)
    assert is_running(busy.pid)


async def test_a_child_that_has_served_many_sessions_is_replaced(faulty_environment):
    editor = await faulty_environment.start_editor(env={"GEMINI_BROKER_SESSIONS_PER_CHILD": "2"})
    first, second, third = [await editor.new_session() for _ in range(3)]
    assert first.pid == second.pid != third.pid
    await first.request("close")
    assert await second.prompt("still served")
    await second.request("close")
    await wait_for_exit(first.pid)


async def test_the_replacement_starts_before_sessions_per_child_is_reached(faulty_environment):
    editor = await faulty_environment.start_editor("--sessions-per-child=8")
    for _ in range(7):
        session = await editor.new_session()
        await session.request("close")

    await wait_for_exit(session.pid)

    [replacement] = faulty_environment.get_daemon_status()["children"]
    assert (await editor.new_session()).pid == replacement["pid"]


async def test_a_child_that_crashes_fails_its_request_with_its_stderr(faulty_environment):
    session = await faulty_environment.start_session()
    error = await expect_error(session.prompt("crash"))
    assert "exited with status 1" in error.message
    assert "simulated crash with [REDACTED]" in error.message
    assert faulty_environment.env["GEMINI_API_KEY"] not in faulty_environment.read_logs()
    assert (await session.prompt("again"))["stopReason"] == "end_turn"


@pytest.mark.parametrize(
    ("marker", "expected_text"),
    [
        ("refuse-to-start", "simulated startup failure"),
        ("hang-at-start", "did not start within 1 s"),
    ],
)
async def test_a_child_that_never_starts_fails_its_request(
    faulty_environment, marker, expected_text
):
    write_file(faulty_environment.project / marker, "")
    editor = await faulty_environment.start_editor("--start-timeout-seconds=1")
    assert expected_text in (await expect_error(editor.new_session())).message
    (faulty_environment.project / marker).unlink()
    assert await editor.new_session()


async def test_a_crash_loop_backs_off(faulty_environment):
    write_file(faulty_environment.project / "refuse-to-start", "")
    editor = await faulty_environment.start_editor()
    errors = [await expect_error(editor.new_session()) for _ in range(8)]
    assert errors[-1].data["retryAfterSeconds"] >= 1
    assert "simulated startup failure" in errors[-1].message
    assert faulty_environment.read_logs().count("started in") < 8


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
async def test_a_child_that_ignores_sigterm_does_not_outlive_the_daemon(
    faulty_environment, signal_number
):
    session = await faulty_environment.start_session()
    turn = session.prompt("hang")
    await session.wait_for_agent_text("stuck")
    os.kill(faulty_environment.get_daemon_status()["pid"], signal_number)
    await wait_for_exit(session.pid)
    with pytest.raises(Exception, match=r"has disconnected|was stopped"):
        await turn
    assert await session.editor.process.wait() == 1


async def test_gemini_and_its_mcp_server_do_not_outlive_a_killed_broker(environment):
    editor = await environment.start_editor("--no-daemon")
    await editor.new_session(mcpServers=[environment.describe_mcp_server()])
    processes = environment.list_processes()
    await kill_process(editor.process.pid)
    assert len(processes) == 3
    for process in processes:
        await wait_for_exit(process.pid)
