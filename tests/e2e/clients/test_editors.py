"""Editor-specific ACP behavior, `setup` output, and the real acpx."""

import json
import signal
import tomllib

import pytest

from acp_clients.demo.model import build_tool_reply
from tests.support.editor import FILE_CAPABILITIES
from tests.support.environment import wait_for_exit, write_file
from tests.support.programs import ACPX, BROKER


@pytest.mark.parametrize(
    ("editor", "parse"),
    [
        ("zed", json.loads),
        ("jetbrains", json.loads),
        ("helix", tomllib.loads),
        ("neovim", str),
        ("emacs", str),
    ],
)
async def test_setup_prints_this_installations_path(environment, editor, parse):
    assert BROKER in str(parse(environment.run_cli("setup", editor).stdout))


async def test_zed_lists_without_cwd_and_loads_in_a_new_process(environment):
    first = await environment.start_session(capabilities=FILE_CAPABILITIES)
    await first.prompt("A thread")
    editor = await environment.start_editor(capabilities=FILE_CAPABILITIES, cwd=environment.home)

    [list_response] = (await editor.request("session/list", {"cwd": None}))["sessions"]
    loaded = await editor.open_session(list_response["sessionId"], cwd=list_response["cwd"])

    assert (loaded.get_agent_text(), loaded.pid) == ("Scripted reply.", first.pid)


async def test_zed_is_offered_a_sign_in_command_that_runs(environment):
    editor = await environment.start_editor(capabilities={"_meta": {"terminal-auth": True}})
    auth_command = editor.initialize_response["authMethods"][0]["_meta"]["terminal-auth"]
    assert (
        "sign in"
        in environment.run(auth_command["command"], *auth_command["args"], "--help").stdout
    )


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
async def test_plugins_authenticate_send_extra_fields_and_exit_by_signal(
    environment, signal_number
):
    editor = await environment.start_editor("--experimental-acp", capabilities=FILE_CAPABILITIES)
    await editor.request("authenticate", {"methodId": "oauth-personal", "authMethod": {"id": "x"}})
    session = await editor.new_session()
    environment.queue_paused_reply("Half")
    turn = session.prompt("Go")
    await session.wait_for_agent_text("Half")
    editor.notify("session/cancel", {"sessionId": session.id, "reason": "User cancelled"})
    assert (await turn)["stopReason"] == "cancelled"

    environment.model.enqueue_replies(
        build_tool_reply("run_shell_command", command="echo $$ > p; mv p pid; sleep 60")
    )
    turn = session.prompt("Go")
    shell_pid = int((await environment.wait_for_file("pid")).read_text())
    editor.process.send_signal(signal_number)

    await wait_for_exit(shell_pid)
    with pytest.raises(ConnectionError):
        await turn


async def test_responses_omit_nulls_for_codecompanion(environment):
    session = await environment.start_session()
    list_response = await session.editor.request("session/list", {"cwd": str(environment.project)})
    [untitled_session] = list_response["sessions"]
    assert None not in untitled_session.values()
    assert "null" not in json.dumps(session.open_response["configOptions"])


async def test_real_acpx(environment):
    write_file(
        environment.home / ".acpx" / "config.json", environment.run_cli("setup", "acpx").stdout
    )

    def run_acpx(*args):
        result = environment.run("node", ACPX, "--ttl", "1", *args)
        return result.stdout + result.stderr

    model = environment.run_cli_json("models")[-1]["id"]
    run_acpx("sessions", "new")
    run_acpx("set", "model", model)
    environment.model.enqueue_replies(
        build_tool_reply("write_file", file_path="made.txt", content="x")
    )
    assert "Scripted reply." in run_acpx("--approve-all", "Make a file")
    assert (environment.project / "made.txt").read_text() == "x"

    environment.run_cli("daemon", "stop")
    environment.model.enqueue_replies(
        build_tool_reply("write_file", file_path="made.txt", content="y")
    )
    assert "Scripted reply." in run_acpx("--deny-all", "Change it")
    assert (environment.project / "made.txt").read_text() == "x"
    assert (
        "Make a file" in environment.get_last_request().get_text(),
        environment.get_last_request().model,
    ) == (
        True,
        model,
    )
    run_acpx("sessions", "close")
