"""Sidecars from the real interactive Gemini CLI and Qwen Code."""

import asyncio
import json

import pytest

from acp_clients.demo.model import build_tool_reply
from tests.support.editor import expect_error
from tests.support.environment import wait_until, write_file

READY_TEXT = "Type your message"


def wait_for_single_entry(environment, **expected_fields):
    """Waits until `ps` lists exactly one entry, which has `expected_fields`. Returns it."""

    def find_entry():
        entries = environment.run_cli_json("ps")
        return len(entries) == 1 and expected_fields.items() <= entries[0].items() and entries[0]

    return wait_until(find_entry)


async def submit_prompt(terminal, text):
    """Types `text` and delays Enter, which Gemini would otherwise treat as part of a paste."""
    terminal.send_keys("-l", text)
    await terminal.wait_for_text(f"> {text}")
    await asyncio.sleep(0.3)
    terminal.send_keys("Enter")


@pytest.mark.native
async def test_a_terminal_has_one_entry_across_a_turn_clear_and_resume(environment, terminal):
    files = [environment.gemini_home / name for name in ("settings.json", "trustedFolders.json")]
    contents = [file.read_text() for file in files]
    # Version 0.1 wrote this directory itself, and the installation must replace it.
    write_file(environment.gemini_home / "extensions/gemini-broker/gemini-extension.json", "{}")
    assert environment.run_cli("hook", "install").returncode == 0
    assert [file.read_text() for file in files] == contents
    shell_pid = terminal.start("gemini")
    first = await wait_for_single_entry(
        environment, state="idle", pane={"multiplexer": "tmux", "id": "%0"}
    )
    assert environment.run_cli_json("ps", "--pid", str(shell_pid)) == [first]
    await terminal.wait_for_text(READY_TEXT)

    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command="touch ran"))
    release = environment.queue_paused_reply("Half")
    await submit_prompt(terminal, "First prompt")
    await wait_for_single_entry(environment, state="waiting", title="First prompt")
    await terminal.wait_for_text("Allow once")
    terminal.send_keys("Enter")
    await wait_for_single_entry(environment, state="working")
    release()
    await wait_for_single_entry(
        environment, state="idle", model=environment.get_last_request().model
    )

    await submit_prompt(terminal, "/clear")
    await wait_for_single_entry(environment, title=None, pid=first["pid"])
    assert not environment.get_sidecar_path(first["session_id"]).exists()

    await submit_prompt(terminal, "/resume")
    await terminal.wait_for_text("Chat Sessions")
    terminal.send_keys("Enter")
    await terminal.wait_for_text("[Function Response")
    await submit_prompt(terminal, "Back again")
    await wait_for_single_entry(environment, session_id=first["session_id"], title="First prompt")


@pytest.mark.native
async def test_a_session_resumed_in_a_terminal_can_be_forked_but_not_loaded(environment, terminal):
    session_id = environment.run_terminal_turn("Earlier")
    environment.run_cli("hook", "install")
    terminal.start("gemini", "--resume", session_id)
    await terminal.wait_for_text("Scripted reply.")
    await terminal.wait_for_text(READY_TEXT)
    entry = await wait_for_single_entry(environment, session_id=session_id, title="Earlier")
    editor = await environment.start_editor()

    error = await expect_error(editor.open_session(session_id))

    assert error.data == {"pid": entry["pid"], "canFork": True}
    assert (await editor.request("session/list"))["sessions"][0]["_meta"]["broker"]["live"]
    await (await editor.open_session(session_id, "fork")).prompt("Go on")
    assert "Earlier" in environment.get_last_request().get_text()


async def test_the_hook_ignores_brokered_sessions_and_can_be_removed(environment):
    environment.run_cli("hook", "install")
    session = await environment.start_session()
    await session.prompt("Hi")

    extras_file = environment.get_sidecar_path(session.id).with_name("runtime.extras.json")
    assert "event_time" not in json.loads(extras_file.read_text())
    assert "yolo" in str(session.open_response["modes"])
    environment.run_cli("hook", "remove")
    assert not (environment.gemini_home / "extensions" / "gemini-broker").exists()


async def test_a_failed_installation_keeps_the_previous_hook(environment):
    for _ in range(2):
        assert environment.run_cli("hook", "install").returncode == 0
    hooks_file = environment.gemini_home / "extensions" / "gemini-broker" / "hooks" / "hooks.json"
    installed_hooks = hooks_file.read_text()
    environment.set_gemini_settings(security={"allowedExtensions": ["^nothing$"]})

    result = environment.run_cli("hook", "install")

    assert (result.returncode, "extensions install` failed" in result.stderr) == (1, True)
    assert hooks_file.read_text() == installed_hooks


async def test_the_hook_is_silent_after_the_broker_is_uninstalled(environment):
    environment.run_cli("hook", "install")
    hooks_file = environment.gemini_home / "extensions" / "gemini-broker" / "hooks" / "hooks.json"
    [definition] = json.loads(hooks_file.read_text())["hooks"]["BeforeAgent"]
    command = definition["hooks"][0]["command"].replace("python", "uninstalled")

    result = environment.run("bash", "-c", command, stdin="{}")

    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.native
async def test_the_real_qwen_codes_sidecar_is_read(environment, terminal):
    environment.use_qwen(environment.model.url)
    shell_pid = terminal.start("qwen")

    entry = await wait_for_single_entry(
        environment, tool="qwen", qwen_version="0.35.1", work_dir=str(environment.project)
    )

    assert environment.run_cli_json("ps", "--pid", str(shell_pid)) == [entry]
    terminal.run_tmux("kill-server")
    await wait_until(lambda: not environment.run_cli_json("ps"))
