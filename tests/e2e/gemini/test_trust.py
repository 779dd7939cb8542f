"""Folder trust."""

import pytest

from acp_clients.demo.model import build_tool_reply
from tests.support.editor import expect_error, select_option
from tests.support.environment import write_file


@pytest.fixture
def untrusted_environment(environment):
    environment.remove_trust_rules()
    write_file(environment.project / "GEMINI.md", "Project rule 42")
    return environment


def list_permission_titles(session):
    return [
        params["toolCall"]["title"]
        for params in session.editor.get_calls("session/request_permission")
    ]


def list_modes(config_options):
    return [option["value"] for option in config_options[1]["options"]]


async def test_bare_gemini_does_not_report_an_untrusted_directory(untrusted_environment):
    session = await untrusted_environment.start_bare_session()
    await session.prompt("Hi")
    assert "Project rule" not in str(untrusted_environment.get_last_request().body)
    assert "yolo" in str(session.open_response["modes"])
    await expect_error(session.request("set_mode", modeId="yolo"))


@pytest.mark.parametrize("kind", ["allow_once", "allow_always"])
async def test_granted_trust_applies_to_the_same_session(untrusted_environment, kind):
    editor = await untrusted_environment.start_editor()
    editor.handlers["session/request_permission"] = select_option(kind)
    session = await editor.new_session(mcpServers=[untrusted_environment.describe_mcp_server()])

    await session.prompt("Hi")
    await session.prompt("Again")

    assert "Project rule 42" in str(untrusted_environment.get_last_request().body)
    assert "mcp_probe_pid" in str(untrusted_environment.get_last_request().body["tools"])
    assert list_permission_titles(session) == [f"Trust the folder {untrusted_environment.project}?"]
    rules = untrusted_environment.gemini_home / "trustedFolders.json"
    assert rules.exists() == (kind == "allow_always")
    await (await editor.new_session()).prompt("Another session")
    assert len(list_permission_titles(session)) == (1 if kind == "allow_always" else 2)


@pytest.mark.parametrize("kind", ["reject_once", "reject_always"])
async def test_refused_trust_gives_a_notice_and_removes_auto_approve_modes(
    untrusted_environment, kind
):
    session = await untrusted_environment.start_session()
    session.editor.handlers["session/request_permission"] = select_option(kind)

    await session.prompt("Hi")
    await session.prompt("Again")

    assert "Project rule" not in str(untrusted_environment.get_last_request().body)
    assert len(list_permission_titles(session)) == 1
    assert session.get_notice_text().count("without GEMINI.md") == 1
    assert list_modes(session.get_updates("config_option_update")[-1]["configOptions"]) == [
        "default",
        "plan",
    ]
    assert (
        "trusted folder" in (await expect_error(session.request("set_mode", modeId="yolo"))).message
    )


async def test_trust_is_requested_only_when_a_feature_needs_it(environment):
    environment.remove_trust_rules()
    session = await environment.start_session()
    await session.prompt("Earlier")
    assert not list_permission_titles(session)

    await session.request("set_mode", modeId="yolo")
    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command="touch ran"))
    await session.prompt("Go")

    assert len(list_permission_titles(session)) == 1
    assert (environment.project / "ran").exists()
    assert "Earlier" in environment.get_last_request().get_text()


@pytest.mark.parametrize("kind", ["allow_once", "reject_always"])
async def test_an_additional_directory_needs_its_own_trust(environment, kind):
    library = environment.root / "library"
    write_file(library / "GEMINI.md", "Library rule")
    write_file(library / "nested" / "GEMINI.md", "Library rule for a subdirectory")
    source_file = write_file(library / "nested" / "a.txt", "library text")
    editor = await environment.start_editor()
    editor.handlers["session/request_permission"] = select_option(kind)

    for _ in range(2):
        session = await editor.new_session(additionalDirectories=[str(library)])
        environment.model.enqueue_replies(build_tool_reply("read_file", file_path=str(source_file)))
        await session.prompt("Hi")
        request = str(environment.get_last_request().body)
        assert ("library text" in request, "Library rule" in request) == (
            True,
            kind == "allow_once",
        )

    request_count = 2 if kind == "allow_once" else 1
    assert list_permission_titles(session) == [f"Trust the folder {library}?"] * request_count
