"""The user's custom commands."""

import json
import re

import pytest

from tests.e2e.parity.scripting import build_deny_rule, write_policy
from tests.support.editor import expect_error, select_option
from tests.support.environment import wait_for_exit, write_file


def write_command(environment, name, prompt, directory=None):
    directory = directory or environment.gemini_home
    write_file(directory / "commands" / f"{name}.toml", f"prompt = {json.dumps(prompt)}\n")


async def list_command_names(session):
    updates = await session.wait_for_updates("available_commands_update")
    return [command["name"] for command in updates[-1]["availableCommands"]]


async def test_commands_are_advertised_and_conflicts_get_a_prefix(environment):
    write_command(environment, "git/review", "The user's")
    write_command(environment, "git/review", "The project's", environment.project / ".gemini")
    assert "review" not in str(await list_command_names(await environment.start_bare_session()))
    session = await environment.start_session()

    assert {"user.git:review", "workspace.git:review"} <= set(await list_command_names(session))
    await session.prompt("/workspace.git:review")
    assert environment.get_last_request().get_parts()[-1]["text"] == "The project's"


@pytest.mark.parametrize(
    "template",
    [
        "Review {{args}} and {{args}}!",
        "No placeholder.",
        "Follow @{docs/rules.md} for {{args}}",
        "Follow @{docs}",
        "Said: !{echo {{args}}} and !{echo no; exit 3}",
    ],
)
async def test_templates_expand_as_in_the_terminal(environment, template):
    write_file(environment.project / "docs" / "rules.md", "Rule one\n")
    write_command(environment, "go", template)
    command_line = "/go it's $HOME; ls"

    def get_sent_text():
        return "".join(
            environment.get_last_request().get_text().rpartition("</session_context>")[2].split()
        )

    environment.run_terminal_turn(command_line, "--yolo")
    expected = re.sub(r"\[Shellcommand[^]]*bysignal0]", "", get_sent_text())  # Only with a PTY.
    await (await environment.start_session()).prompt(command_line)

    assert get_sent_text() == expected


async def test_a_shell_command_requests_permission_even_in_yolo(environment):
    write_command(environment, "go", "!{touch ran}")
    session = await environment.start_session("--yolo")
    session.editor.handlers["session/request_permission"] = select_option("reject_once")

    assert (await session.prompt("/go"))["stopReason"] == "cancelled"
    assert not (environment.project / "ran").exists()
    assert not environment.model.requests


async def test_arguments_and_files_are_never_read_as_a_template(environment):
    write_file(environment.project / "a.md", "!{touch from-file}")
    write_file(environment.root / "outside.md", "hidden text")
    write_command(environment, "go", "{{args}} @{a.md} @{../outside.md}")
    session = await environment.start_session()

    await session.prompt("/go !{touch from-args}")

    assert not session.editor.get_calls("session/request_permission")
    assert "hidden text" not in environment.get_last_request().get_text()
    assert "was not included" in session.get_notice_text()


async def test_the_error_names_an_invalid_command_file(environment):
    file = write_file(environment.gemini_home / "commands" / "go.toml", "prompt = ")
    assert (
        str(file) in (await expect_error((await environment.start_session()).prompt("/go"))).message
    )


async def test_a_deny_rule_applies_to_a_template(environment):
    write_policy(environment.gemini_home / "policies" / "a.toml", build_deny_rule("touch"))
    write_command(environment, "go", "!{touch ran}")
    session = await environment.start_session("--yolo")

    assert "policy" in (await expect_error(session.prompt("/go"))).message
    assert not (environment.project / "ran").exists()


async def test_a_linked_directory_is_searched_and_a_cancel_ends_the_command(environment):
    template = "!{echo $$ > pid.tmp; mv pid.tmp pid; sleep 60}"
    write_command(environment, "go", template, environment.root / "dotfiles")
    (environment.gemini_home / "commands").mkdir()
    (environment.gemini_home / "commands" / "team").symlink_to(
        environment.root / "dotfiles" / "commands"
    )
    session = await environment.start_session()
    assert "team:go" in await list_command_names(session)

    turn = session.prompt("/team:go")
    pid = int((await environment.wait_for_file("pid")).read_text())
    session.cancel()

    assert (await turn)["stopReason"] == "cancelled"
    await wait_for_exit(pid)
