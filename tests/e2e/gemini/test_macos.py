"""The real Gemini CLI, with `process.platform` set to macOS and a stub for Seatbelt."""

import json

import pytest

from tests.support.editor import select_option
from tests.support.environment import write_file

# It records the sandboxed command, and runs it without a sandbox.
SEATBELT_STUB = 'until [ "$1" = sh ]; do shift; done; echo "$3" >> "$HOME/sandboxed"; exec "$@"'


@pytest.fixture
def macos(environment):
    script = 'Object.defineProperty(process, "platform", { value: "darwin" });'
    preload = write_file(environment.root / "darwin.cjs", script)
    environment.env["NODE_OPTIONS"] = f"--require={preload}"
    return environment


@pytest.fixture
def seatbelt(environment):
    environment.install_program("sandbox-exec", SEATBELT_STUB)
    environment.install_program("getconf", f"echo {environment.root}")
    (environment.root / "tmp").mkdir()
    environment.env |= {"GEMINI_SANDBOX": "sandbox-exec", "TMPDIR": str(environment.root / "tmp")}
    return environment


def list_sandboxed_chats(environment):
    return list(environment.home.glob(".cache/.gemini/tmp/*/chats/*.jsonl"))


async def test_a_lower_case_trust_rule_applies(macos):
    directory = write_file(macos.root / "MyProject" / "GEMINI.md", "Project rule 42").parent
    rules = {str(directory).lower(): "TRUST_FOLDER"}
    write_file(macos.gemini_home / "trustedFolders.json", json.dumps(rules))
    session = await macos.start_session(cwd=directory)

    await session.prompt("Hi")

    assert session.editor.get_calls("session/request_permission") == []
    assert "Project rule 42" in str(macos.get_last_request().body)


async def test_strict_seatbelt_saves_trust_and_deletes_its_chat(seatbelt):
    seatbelt.remove_trust_rules()
    write_file(seatbelt.project / "GEMINI.md", "Project rule 42")
    session = await seatbelt.start_session(env={"SEATBELT_PROFILE": "strict-open"})
    session.editor.handlers["session/request_permission"] = select_option("allow_always")

    await session.prompt("Hi")

    assert "Project rule 42" in str(seatbelt.get_last_request().body)
    assert list(seatbelt.home.rglob("trustedFolders.json")) == [
        seatbelt.gemini_home / "trustedFolders.json"
    ]
    # The profile can read the temporary directory, but not the installed bridge.
    commands = (seatbelt.home / "sandboxed").read_text().replace("\\", "").splitlines()
    assert [f"{seatbelt.root}/tmp/gemini-bridge-" in line for line in commands] == [True] * 2
    assert len(list_sandboxed_chats(seatbelt)) == 1
    await session.request("delete")
    assert list_sandboxed_chats(seatbelt) == []


async def test_a_seatbelt_terminal_session_continues_headless(seatbelt):
    session_id = seatbelt.run_terminal_turn("First prompt")
    assert [entry["sessionId"] for entry in seatbelt.run_cli_json("sessions", "list")] == [
        session_id
    ]

    result = seatbelt.run_cli("exec", "--backend=headless", f"--resume={session_id}", "Second")

    assert result.returncode == 0, result.stderr
    assert "First prompt" in seatbelt.get_last_request().get_text()
    [chat_file] = list_sandboxed_chats(seatbelt)
    assert "Second" in chat_file.read_text()
    assert seatbelt.find_chat_files(session_id) == []
