"""A spare process behaves like a new one."""

import json
import re
import shutil
import sys

import psutil
import pytest

from tests.e2e.gemini.test_loading import DOCKER_STUB
from tests.e2e.parity.scripting import (
    build_call,
    build_hook,
    build_shell_call,
    configure_mcp_server,
    run_calls,
)
from tests.support.environment import wait_until, write_file
from tests.support.programs import BROKER, ROOT

# The variables of a CI step on a desktop, each of which is read at the start.
STARTUP_ENV = {
    "CI": "true",
    "GITHUB_ACTIONS": "true",
    "LANG": "de_DE.UTF-8",
    "NODE_OPTIONS": "--no-deprecation",
    "TZ": "Pacific/Kiritimati",
    "XDG_SESSION_TYPE": "wayland",
}
RESTRICTED_BROKER = ("/bin/sh", "-c", 'umask 027; ulimit -S -c 7; exec nice "$0" "$@"', BROKER)
OBSERVE_COMMAND = "env | sort; pwd -P; umask; ulimit -a; nice; ls /dev/fd/"


async def start_spare(environment, **options):
    """Serves two launch keys in another directory. Returns the spare that this starts."""
    for name in ("ONE", "TWO"):
        env = {f"TOKEN_{name}": "other-client", "GEMINI_API_KEY": "other-client"}
        await environment.start_session(env=env, cwd=environment.home, **options)
    return await wait_for_spare(environment)


async def wait_for_spare(environment):
    def list_spares():
        children = environment.get_daemon_status()["children"]
        return [psutil.Process(child["pid"]) for child in children if child.get("isSpare")]

    return (await wait_until(list_spares))[0]


async def observe_session(environment):
    """Returns the pid, and all that the model, a tool, a hook and an MCP server have seen."""
    env = {"OWN_VARIABLE": 'line\n"ünï" \udcff', "PATH": f"/own:{environment.env['PATH']}"}
    session = await environment.start_session(env=env, command=RESTRICTED_BROKER)
    first_index = len(environment.model.requests)
    await run_calls(
        environment,
        session,
        build_shell_call(f"({OBSERVE_COMMAND}) > tool.log"),
        build_call("mcp_probe_getenv", name="FROM_DOTENV"),
        build_call("read_file", file_path="GEMINI.md"),
    )
    observed = {
        "requests": [request._asdict() for request in environment.model.requests[first_index:]],
        "options": session.open_response["configOptions"],
        "commands": session.get_updates("available_commands_update"),
    }
    for name in ("tool", "hook", "server"):
        path = environment.project / f"{name}.log"
        observed[name] = path.read_text().splitlines()
        path.unlink()
    text = json.dumps(observed, indent=1).replace(session.id, "SESSION")
    # Process ids, call ids, temporary directories, and the length that they change.
    text = re.sub(r'PGID: \d+|_\d{13}_\d+|gemini-shell-\w+|"content-length": "\d+"', "", text)
    return session.pid, text.splitlines()


async def test_the_model_tools_hooks_and_mcp_servers_see_no_difference_in_a_spare(environment):
    environment.env |= STARTUP_ENV
    write_file(environment.project / "GEMINI.md", "Project instructions")
    write_file(environment.project / ".env", "FROM_DOTENV=project")
    write_file(environment.project / ".gemini" / "commands" / "own.toml", 'prompt = "Own"')
    hooks = {"BeforeTool": [build_hook(f"({OBSERVE_COMMAND}) > hook.log")]}
    write_file(environment.project / ".gemini" / "settings.json", json.dumps({"hooks": hooks}))
    server = environment.describe_mcp_server()
    script = f'({OBSERVE_COMMAND}) > server.log; exec "$0" "$@"'
    configure_mcp_server(
        environment, command="/bin/sh", args=["-c", script, server["command"], *server["args"]]
    )
    spare = await start_spare(environment, command=RESTRICTED_BROKER)
    assert "other-client" not in str(spare.environ())

    pid, spare_observations = await observe_session(environment)

    # The environment that the system reports is the one with which the program was started.
    assert (pid, "OWN_VARIABLE" in spare.environ()) == (spare.pid, False)
    environment.run_cli("daemon", "stop")
    pid, new_process_observations = await observe_session(environment)
    assert "OWN_VARIABLE" in psutil.Process(pid).environ()
    assert spare_observations == new_process_observations
    text = "\n".join(spare_observations)
    assert text.count("OWN_VARIABLE=") == text.count("0027") == 3
    assert ("FROM_DOTENV=project" in text, "other-client" in text) == (True, False)


async def test_a_spare_passes_stdin_to_a_new_node_and_to_a_sandbox(environment):
    stub = write_file(environment.root / "docker.py", DOCKER_STUB)
    environment.install_program("docker", f'exec {sys.executable} {stub} "$@"')
    spare = await start_spare(environment)
    # A module reads this variable at its import, but it is not in the spare's key.
    session = await environment.start_session(env={"BUF_BIGINT_DISABLE": "1"})
    assert (session.pid, "BUF_BIGINT_DISABLE" in spare.environ()) == (spare.pid, True)
    assert (await session.prompt("Hi"))["stopReason"] == "end_turn"

    spare = await wait_for_spare(environment)
    session = await environment.start_session(env={"GEMINI_SANDBOX": "docker"})
    [result] = await run_calls(environment, session, build_shell_call("echo in:$SANDBOX"))
    assert (session.pid, "GEMINI_SANDBOX" in spare.environ()) == (spare.pid, False)
    assert re.search(r"in:\w", result)


async def test_a_version_managers_shim_runs_again_in_the_workspace(environment):
    environment.install_program(
        "node", f'export SHIM_CWD="$(pwd)"; exec {shutil.which("node")} "$@"'
    )
    spare = await start_spare(environment)

    session = await environment.start_session()

    [result] = await run_calls(environment, session, build_shell_call("echo in:$SHIM_CWD"))
    assert (session.pid, f"in:{environment.project}" in result) == (spare.pid, True)


@pytest.mark.parametrize(
    ("import_code", "expected_output"),
    [
        ("process.env.EQUAL", "kept"),
        ("process.env.ADDED", "replaced"),
        ("'ADDED' in process.env", "replaced"),
        ("(await import('node:process')).env.ADDED", "replaced"),
        ("for (const _ of Array(3)) ({ ...process.env })", "replaced"),
        ("for (const _ of Array(7)) (await import('node:path')).resolve('file')", "replaced"),
    ],
)
def test_an_import_that_may_depend_on_the_launch_replaces_the_process(
    environment, import_code, expected_output
):
    module_url = (ROOT / "acp_server/agents/gemini/bridge/spare.mjs").as_uri()
    script = f"""
        const {{ prepareSpare }} = await import("{module_url}");
        const waitForAssignment = await prepareSpare(process.execPath);
        {import_code};
        await waitForAssignment();
        console.log("kept");"""
    env = {"EQUAL": "1", "ADDED": "1", "NODE_OPTIONS": ""}
    launch = {"argv": ["/bin/echo", "replaced"], "env": env, "cwd": "/"}

    result = environment.run(
        "node", "-e", script, env={"EQUAL": "1"}, stdin=json.dumps({"params": launch}) + "\n"
    )

    assert result.stdout.splitlines()[1:] == [expected_output], result.stderr
