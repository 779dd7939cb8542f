"""Clients and turns are isolated from each other, on the real Gemini CLI."""

import asyncio

import psutil

from acp_clients.demo.model import build_text_reply
from tests.e2e.undo.helpers import build_command, build_replace, build_write, run_turn
from tests.support.editor import select_option
from tests.support.environment import get_resident_megabytes, wait_until, write_file
from tests.support.programs import BROKER


async def test_the_level_of_a_queued_exec_does_not_reach_an_editors_turn(environment):
    session = await environment.start_session()
    session.editor.handlers["session/request_permission"] = select_option("reject_once")
    release = environment.queue_paused_reply(
        "Working", final_chunks=build_command("touch by-editor")
    )
    prompt = asyncio.ensure_future(session.prompt("From the editor"))
    await session.wait_for_agent_text("Working")
    arguments = ("exec", "--resume", session.id, "--auto", "high", "From a script")
    script = asyncio.ensure_future(asyncio.to_thread(environment.run_cli, *arguments))
    await wait_until(lambda: len(environment.run_cli_json("ps")[0]["clients"]) == 2)
    environment.model.enqueue_replies(build_text_reply("Rejected"), build_command("touch by-exec"))

    release()
    await prompt

    assert (await script).returncode == 0
    assert [path.name for path in environment.project.glob("by-*")] == ["by-exec"]
    await run_turn(environment, session, "Again", build_command("touch by-editor"))
    assert not (environment.project / "by-editor").exists()


async def test_granting_trust_mid_turn_lets_the_turn_complete(environment):
    environment.remove_trust_rules()
    session = await environment.start_session()
    release = environment.queue_paused_reply("First half", " and second half.")
    prompt = asyncio.ensure_future(session.prompt("Go"))
    await session.wait_for_agent_text("First half")

    await session.request("set_mode", modeId="autoEdit")
    release()

    assert (await prompt)["stopReason"] == "end_turn"
    await run_turn(environment, session, "Write", build_write("a.txt", "text\n"))
    assert "First half and second half." in environment.get_last_request().get_text("model")
    assert len(session.editor.get_calls("session/request_permission")) == 1


async def test_files_get_the_umask_of_their_own_client(environment):
    for umask, expected_mode in [("000", 0o666), ("077", 0o600)]:
        command = ("sh", "-c", f'umask {umask}; exec {BROKER} "$@"', "sh")
        session = await environment.start_session(command=command)
        replies = build_write(f"{umask}.txt", "text\n"), build_command(f"touch {umask}.log")
        await run_turn(environment, session, "Create", *replies)
        modes = [path.stat().st_mode & 0o777 for path in environment.project.glob(f"{umask}.*")]
        assert modes == [expected_mode] * 2


async def test_a_session_with_eight_edits_of_a_large_file_loads(environment):
    lines = (f"{number} {hash((number,)):40}\n" for number in range(105_000))
    path = write_file(environment.project / "large.txt", "".join(lines))
    session = await environment.start_session("--yolo", checks_schema=False)
    edits = [build_replace(path, f"\n{number}0000 ", "\nedited ") for number in range(1, 9)]
    await run_turn(environment, session, "Edit", *edits)
    await session.editor.quit()
    environment.run_cli("daemon", "stop")

    editor = await environment.start_editor(checks_schema=False)
    loaded = await editor.open_session(session.id)

    assert loaded.get_tool_statuses() == ["completed"] * 8
    assert (
        sum(file.stat().st_size for file in environment.data_directory.glob("sessions.db*"))
        < 32 * 2**20
    )
    assert get_resident_megabytes(psutil.Process(environment.get_daemon_status()["pid"])) < 600
