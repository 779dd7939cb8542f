"""Built-in commands, skills and MCP prompts."""

import re

from tests.e2e.gemini.test_commands import list_command_names, write_command
from tests.e2e.parity.scripting import (
    build_hook,
    build_shell_call,
    configure_mcp_server,
    run_calls,
)
from tests.support.editor import expect_error
from tests.support.environment import wait_for_exit, write_file


async def run_command(session, text):
    offset = len(session.get_agent_text())
    await session.prompt(text)
    return session.get_agent_text()[offset:]


async def test_commands_describe_the_session_and_help_lists_them(environment):
    skill = "---\nname: haiku\ndescription: Writes poems\n---\nUse 17 syllables.\n"
    write_file(environment.gemini_home / "skills" / "haiku" / "SKILL.md", skill)
    write_command(environment, "stats", "My own statistics")
    configure_mcp_server(environment)
    environment.set_gemini_settings(hooks={"AfterTool": [build_hook("true")]})
    session = await environment.start_session()
    names = set(await list_command_names(session))

    help_names = set(
        re.findall(r"^- `/([^`]+)`", await run_command(session, "/help"), re.MULTILINE)
    )
    assert help_names == names | {"diff", "rewind"}
    assert {"haiku", "greet", "user.stats", "compress"} <= names
    assert "restore" not in names
    for command, expected in {
        "/agents": "`generalist`",
        "/hooks": "AfterTool: `true`",
        "/mcp": "`probe`: connected; tools: `mcp_probe_getenv`",
        "/skills list": "`haiku`: Writes poems",
        "/tools": "`read_file`",
        "/jobs": "No background job",
    }.items():
        assert expected in await run_command(session, command)
    for command, expected in {
        "/restore": "Use /rewind",
        "/clear everything": "takes no arguments",
        "/jobs kill": "Usage",
    }.items():
        assert expected in (await expect_error(session.prompt(command))).message
    assert environment.model.requests == []

    await session.prompt("/greet Ada")
    assert environment.get_last_request().get_parts()[-1]["text"] == 'Greet "Ada".'
    await session.prompt("/haiku about rain")
    instructions, task = environment.get_last_request().get_parts()[-2:]
    assert "Use 17 syllables." in instructions["text"]
    assert task["text"] == "about rain"
    assert "Tokens: 256 (240 input, 16 output)" in await run_command(session, "/stats")


async def test_background_jobs_are_listed_and_stopped_by_their_session(environment):
    session = await environment.start_session()
    other_session = await session.editor.new_session()
    commands = ["trap '' TERM; sleep 300", "sleep 301 > /dev/null 2>&1 &"]
    calls = build_shell_call(commands[0], is_background=True), build_shell_call(commands[1])
    await run_calls(environment, session, *calls, build_shell_call("true"))

    jobs = (await session.editor.request("_gemini/jobs", {"sessionId": session.id}))["jobs"]
    assert [job["command"] for job in jobs] == commands
    pid = jobs[0]["pid"]
    assert f"- {pid}: `{commands[0]}`" in await run_command(session, "/jobs")
    error = await expect_error(other_session.prompt(f"/jobs stop {pid}"))
    assert "no background job" in error.message

    await session.prompt(f"/jobs stop {pid}")
    assert "no background job" in (await expect_error(session.prompt(f"/jobs stop {pid}"))).message
    await wait_for_exit(pid)
    await session.editor.request(
        "_gemini/stop_job", {"sessionId": session.id, "pid": jobs[1]["pid"]}
    )
    assert await run_command(session, "/jobs") == "No background job is running."
