"""`terminal/*` in the daemon, and sign-in in a terminal, with real processes."""

import os
import sys

import pytest

from tests.support.environment import kill_process, wait_for_exit, write_file
from tests.support.programs import ROOT

RELAY_AGENT = ROOT / "tests" / "support" / "relay_agent.py"
BACKGROUND_JOB = "sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait"


@pytest.fixture(autouse=True)
def configure_relay_agent(environment):
    write_file(
        environment.config_file,
        f"""agent = "relay"
        [agents.relay]
        command = ["{sys.executable}", "-S", "{RELAY_AGENT}"]
        env = {{ FROM_CONFIG = "config" }}""",
    )


async def call_terminal(session, name, **params):
    """Returns the result, or else the error, that the agent received."""
    request = {"sessionId": session.id, "method": f"terminal/{name}", "params": params}
    response = await session.editor.request("_relay/request", request)
    return response.get("result", response.get("error"))


def send_update(session, kind, **fields):
    update = {"sessionUpdate": kind, "toolCallId": "call", **fields}
    return session.editor.request("_relay/update", {"sessionId": session.id, "update": update})


async def start_background_job(environment, session):
    terminal = await call_terminal(session, "create", command=BACKGROUND_JOB)
    path = await environment.wait_for_file("pid")
    pid = int(path.read_text())
    path.unlink()
    return terminal, pid


async def test_a_commands_output_reaches_the_agent_each_client_and_the_store(environment):
    session = await environment.start_session(capabilities={"_meta": {"terminal_output": True}})
    plain_session = await (await environment.start_editor()).open_session(session.id)
    os.mkfifo(environment.project / "fifo")
    script = 'echo "$FROM_CONFIG $EXTRA $1"; read line < fifo; echo done >&2; exit 3'
    terminal = await call_terminal(
        session,
        "create",
        command="sh",
        args=["-c", script, "sh", "$(not expanded)"],
        env=[{"name": "EXTRA", "value": "extra"}],
    )
    await send_update(session, "tool_call", title="Run", content=[{"type": "terminal", **terminal}])
    await session.editor.wait_for(lambda: "config extra" in str(session.get_updates()))
    assert "exitStatus" not in await call_terminal(session, "output", **terminal)

    (environment.project / "fifo").write_text("\n")
    assert await call_terminal(session, "wait_for_exit", **terminal) == {"exitCode": 3}
    output = (await call_terminal(session, "output", **terminal))["output"]
    await call_terminal(session, "release", **terminal)
    await send_update(session, "tool_call_update", status="failed")

    assert output == "config extra $(not expanded)\ndone\n"
    replayed = await (await environment.start_editor()).open_session(session.id)
    for client in (session, plain_session, replayed):
        await client.editor.wait_for(lambda client=client: client.get_tool_statuses() == ["failed"])
    for client in (plain_session, replayed):
        last_update = client.get_updates("tool_call", "tool_call_update")[-1]
        assert [item["content"]["text"] for item in last_update["content"]] == [output]
        assert "terminal" not in str(client.get_updates())
    last_update = session.get_updates("tool_call_update")[-1]
    assert last_update["content"] == [{"type": "terminal", "terminalId": "call"}]
    assert last_update["_meta"]["terminal_exit"]["exit_code"] == 3


async def test_output_is_bounded_and_invalid_requests_are_rejected(environment):
    session = await environment.start_session()
    other = await session.editor.new_session()
    terminal = await call_terminal(session, "create", command="printf aéé", outputByteLimit=3)
    await call_terminal(session, "wait_for_exit", **terminal)

    output = await call_terminal(session, "output", **terminal)
    assert output == {"output": "é", "truncated": True, "exitStatus": {"exitCode": 0}}
    assert (await call_terminal(other, "output", **terminal))["code"] == -32002
    assert await call_terminal(session, "release", **terminal) == {}
    assert (await call_terminal(session, "release", **terminal))["code"] == -32002
    assert "command is required" in (await call_terminal(session, "create"))["message"]
    error = await call_terminal(session, "create", command="true", cwd="missing")
    assert "could not be started" in error["message"]


async def test_a_command_ends_with_a_kill_its_session_or_the_daemon(environment):
    session = await environment.start_session()
    other = await session.editor.new_session()
    _, surviving_pid = await start_background_job(environment, other)

    terminal, pid = await start_background_job(environment, session)
    assert os.getpgid(pid) == session.pid
    await call_terminal(session, "kill", **terminal)
    assert await call_terminal(session, "wait_for_exit", **terminal) == {"signal": "SIGKILL"}
    await wait_for_exit(pid)

    _, pid = await start_background_job(environment, session)
    await session.request("close")
    await wait_for_exit(pid)

    assert os.getpgid(surviving_pid) == other.pid
    await kill_process(environment.get_daemon_status()["pid"])
    await wait_for_exit(surviving_pid)


async def test_a_terminal_sign_in_runs_the_agents_own_command(environment):
    editor = await environment.start_editor(capabilities={"auth": {"terminal": True}})
    [method] = editor.initialize_response["authMethods"]

    assert environment.run_cli("--acp", *method["args"], env=method["env"]).returncode == 7
    assert (await environment.start_editor()).initialize_response["authMethods"] == []
