"""An idle session loses nothing when its Gemini process is stopped."""

import os
import re

from tests.e2e.parity.scripting import build_call, build_shell_call, run_calls
from tests.support.editor import select_option
from tests.support.environment import is_running, wait_for_exit, wait_until, write_file

IDLE_FLAGS = ("--session-idle-seconds=1", "--max-idle-children=0")
SKILL = "---\nname: notes\ndescription: Takes notes\n---\nRead reference.txt.\n"


def get_session_counts(environment):
    return [child["sessions"] for child in environment.get_daemon_status()["children"]]


def list_permission_titles(editor):
    return [call["toolCall"]["title"] for call in editor.get_calls("session/request_permission")]


async def test_a_restored_session_has_its_history_approvals_skills_and_job_output(environment):
    skill_directory = write_file(environment.gemini_home / "skills/notes/SKILL.md", SKILL).parent
    reference = write_file(skill_directory / "reference.txt", "skill reference")
    os.mkfifo(fifo := environment.project / "fifo")
    editor = await environment.start_editor(*IDLE_FLAGS)
    editor.handlers["session/request_permission"] = select_option("allow_always")
    session = await editor.new_session()
    results = await run_calls(
        environment,
        session,
        build_shell_call("touch first"),
        build_call("activate_skill", name="notes"),
        build_call("update_topic", title="Idle topic", strategic_intent="Wait"),
        build_shell_call("cat fifo", is_background=True),
    )
    job_pid = int(re.search(r"PID: (\d+)", results[-1])[1])
    request_before = environment.get_last_request()
    # This one is released although it becomes idle later.
    unused_session = await editor.new_session()
    await wait_until(lambda: get_session_counts(environment) == [1])
    assert is_running(job_pid)
    pid = environment.get_daemon_status()["children"][0]["pid"]

    fifo.write_text("job output")
    await wait_for_exit(pid)
    editor.received.clear()
    results = await run_calls(
        environment,
        session,
        build_shell_call("touch second"),
        build_call("read_file", file_path=str(reference)),
        build_call("read_background_output", pid=job_pid),
    )

    assert list_permission_titles(editor) == [f"Reading output for background process {job_pid}"]
    assert (environment.project / "second").exists()
    assert ("skill reference" in results[1], "job output" in results[2]) == (True, True)
    request = environment.get_last_request()
    contents_before = request_before.body["contents"]
    # The first message is Gemini's description of the workspace, which has changed.
    assert request.body["contents"][1 : len(contents_before)] == contents_before[1:]
    assert "Idle topic" in str(request.body["systemInstruction"])
    await run_calls(environment, unused_session, build_shell_call("touch third"))
    assert list_permission_titles(editor)[1:] == ["touch third"]


async def test_a_session_that_has_called_an_mcp_tool_keeps_its_server(environment):
    editor = await environment.start_editor(*IDLE_FLAGS)
    servers = [environment.describe_mcp_server()]
    session = await editor.new_session(mcpServers=servers)
    [first_result] = await run_calls(environment, session, build_call("mcp_probe_pid"))

    await editor.new_session(mcpServers=servers)
    await wait_until(lambda: get_session_counts(environment) == [1])

    assert await run_calls(environment, session, build_call("mcp_probe_pid")) == [first_result]
