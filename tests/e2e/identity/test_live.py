"""Brokered sessions' sidecars, `ps`, and the `_broker/live` method."""

import asyncio
import json
import os
import stat
import subprocess

import pytest

from acp_clients.demo.model import build_tool_reply
from acp_server.identity import sidecar
from tests.support.editor import never_respond
from tests.support.environment import kill_process, wait_for_exit, wait_until, write_file
from tests.support.programs import BROKER, GEMINI_VERSION


def read_sidecar(environment, session_id):
    return json.loads(environment.get_sidecar_path(session_id).read_text())


def write_sidecar(environment, session_id="external", **changes):
    record = sidecar.build_record(os.getpid(), session_id, str(environment.project), None) | changes
    return write_file(environment.get_sidecar_path(session_id), json.dumps(record))


async def test_the_sidecar_is_updated_on_restart_close_and_load(environment):
    session = await environment.start_session()
    assert (
        read_sidecar(environment, session.id)
        == session.open_response["_meta"]["broker"]["identity"]
    )
    assert read_sidecar(environment, session.id)["gemini_cli_version"] == GEMINI_VERSION
    assert stat.S_IMODE(environment.get_sidecar_path(session.id).stat().st_mode) == 0o600

    await kill_process(session.pid)
    await session.prompt("Hi")
    [child] = environment.get_daemon_status()["children"]
    assert read_sidecar(environment, session.id)["pid"] == child["pid"] != session.pid

    await session.request("close")
    assert not environment.get_sidecar_path(session.id).exists()
    await (await session.editor.open_session(session.id)).prompt("Again")
    assert read_sidecar(environment, session.id)["pid"] == child["pid"]


async def test_ps_and_subscribers_see_each_state(environment):
    session, subscriber = (
        await environment.start_session(env={"TMUX_PANE": "%7"}),
        await environment.start_editor(),
    )
    session.editor.handlers["session/request_permission"] = never_respond
    [entry] = (await subscriber.request("_broker/live", {"subscribe": True}))["sessions"]
    assert [entry] == environment.run_cli_json("ps", "--session", session.id[:8])
    assert [entry] == environment.run_cli_json("ps", "--pid", str(session.editor.process.pid))

    def wait_for_states(states):
        def get_latest_entries():
            return subscriber.get_calls("_broker/live_changed")[-1]["sessions"]

        return subscriber.wait_for(
            lambda: (
                subscriber.get_calls("_broker/live_changed")
                and [entry["state"] for entry in get_latest_entries()] == states
            )
        )

    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command="touch ran"))
    turn = session.prompt("My title")
    await wait_for_states(["waiting"])
    row = environment.run_cli("ps").stdout.splitlines()[1]
    for cell in (
        "gemini",
        session.pid,
        "waiting for permission",
        "test-editor",
        "tmux %7",
        "My title",
    ):
        assert str(cell) in row
    session.cancel()
    await turn
    await wait_for_states(["idle"])
    write_sidecar(environment)
    await wait_for_states(["idle", "unknown"])


async def test_ps_starts_no_process_and_exits_1_without_a_match(environment):
    assert environment.run_cli_json("ps") == []
    assert [environment.run_cli("ps", flag, "1").returncode for flag in ("--pid", "--session")] == [
        1,
        1,
    ]
    assert not environment.list_processes()
    assert not environment.data_directory.exists()


async def test_watch_prints_a_line_for_each_change(environment):
    process = await asyncio.create_subprocess_exec(
        BROKER, "ps", "--watch", "--json", env=environment.env, stdout=subprocess.PIPE
    )
    assert json.loads(await process.stdout.readline()) == []
    write_sidecar(environment)
    assert json.loads(await process.stdout.readline())[0]["session_id"] == "external"
    process.terminate()
    await process.wait()


@pytest.mark.parametrize(
    "changes",
    [
        {"hostname": "elsewhere"},
        {"pid_ns": 1},
        {"started_at": 1000.0},
        {"pid": True},
        {"pid": 2**22 + 1},
        {"pid": 10**30},
        {"schema_version": 2},
        {"work_dir": None},
        {"padding": " " * 2**17},
    ],
    ids=lambda changes: next(iter(changes)),
)
async def test_a_stale_or_invalid_record_is_skipped(environment, changes):
    write_sidecar(environment)
    assert len(environment.run_cli_json("ps")) == 1
    write_sidecar(environment, **changes)
    assert environment.run_cli_json("ps") == []


async def test_corrupt_files_and_zombie_processes_are_skipped(environment):
    for number, content in enumerate((b"", b"[]", b"\xff\xfe{}", b"[" * 60_000)):
        write_file(environment.get_sidecar_path(f"broken-{number}"), content)
    environment.get_sidecar_path("pipe").parent.mkdir()
    os.mkfifo(environment.get_sidecar_path("pipe"))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        write_sidecar(environment, pid=process.pid)
        await wait_until(lambda: environment.run_cli_json("ps"))
        process.stdin.close()
        await wait_for_exit(process.pid)
        assert environment.run_cli_json("ps") == []
