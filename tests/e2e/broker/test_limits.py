"""Input limits and the daemon's memory use."""

import asyncio

import psutil
import pytest

from tests.support.editor import expect_error
from tests.support.environment import get_resident_megabytes, wait_until
from tests.support.programs import BROKER

MEMORY_LIMIT_MB = 1536
RESOURCE_LIMITS = ["prlimit", f"--data={MEMORY_LIMIT_MB * 2**20}", "--cpu=60"]


async def test_input_limits_hold_under_memory_and_cpu_rlimits(faulty_environment):
    editor = await faulty_environment.start_editor(
        command=[*RESOURCE_LIMITS, BROKER], checks_schema=False
    )
    session = await editor.new_session()

    await editor.send_bytes(b'{"id": 0, "method": "x", "params": "')
    for _ in range(MEMORY_LIMIT_MB):
        await editor.send_bytes(b"x" * 2**20)
    await editor.send_bytes(b'"}\n' + b"[" * 2**22 + b"\n")
    assert (await session.prompt("x" * 60 * 2**20))["stopReason"] == "end_turn"
    assert [message["error"]["code"] for message in editor.received if "error" in message] == [
        -32600,
        -32700,
    ]

    assert "500" in (await expect_error(session.request("set_title", title="x" * 501))).message
    excessive_linger = {"broker": {"lingerSeconds": 24 * 3600 + 1}}
    assert "86400" in (await expect_error(session.prompt("Hi", _meta=excessive_linger))).message
    result = faulty_environment.run(*RESOURCE_LIMITS, BROKER, "exec", "--file", "/dev/zero")
    assert (result.returncode, "over 32 MB" in result.stderr) == (2, True)

    *accepted, rejected = [session.prompt("hang") for _ in range(66)]
    assert "64 prompts" in (await expect_error(rejected)).message
    session.cancel()
    assert {(await response)["stopReason"] for response in accepted} == {"cancelled"}


async def test_the_daemon_releases_memory_after_a_load_peak(faulty_environment):
    await faulty_environment.start_session()
    daemon = psutil.Process(faulty_environment.get_daemon_status()["pid"])
    initial_megabytes = get_resident_megabytes(daemon)
    editor = await faulty_environment.start_editor(checks_schema=False)
    sessions = [await editor.new_session() for _ in range(8)]
    await asyncio.gather(*(session.prompt("echo " + "x" * 2**22) for session in sessions))

    await editor.quit()

    await wait_until(lambda: get_resident_megabytes(daemon) < initial_megabytes + 20)


async def test_a_stalled_reader_cannot_exhaust_the_daemons_memory(faulty_environment):
    editor = await faulty_environment.start_editor(
        "--max-backlog-mb=32", command=[*RESOURCE_LIMITS, BROKER], line_limit=2**16
    )
    session = await editor.new_session()
    editor.is_reading.clear()

    turn = session.prompt("flood 20000 10000")

    await wait_until(lambda: "Dropping a peer" in faulty_environment.read_logs())
    editor.is_reading.set()
    with pytest.raises(ConnectionError):
        await turn
    assert faulty_environment.run_cli("exec", "echo fine").stdout == "echo fine\n"
