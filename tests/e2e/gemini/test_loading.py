"""The bridge loads wherever Gemini runs, and an incompatible Gemini is replaced or reported."""

import json
import shutil
import sys

import pytest

from tests.e2e.parity.scripting import (
    build_call,
    build_hook,
    build_shell_call,
    configure_mcp_server,
    run_calls,
)
from tests.e2e.undo.helpers import build_command, build_write, run_turn
from tests.support.editor import expect_error
from tests.support.environment import write_file
from tests.support.programs import GEMINI, GEMINI_VERSION, MINIMUM_GEMINI, UNSUPPORTED_GEMINI

# Like `docker run`, it passes on only the `--env` values, unchanged, and needs the bridge mounted.
DOCKER_STUB = """
import os, sys
args = sys.argv[1:]
if args[0] != "run":
    sys.exit(print("image"))
def list_values(flag):
    return [value for name, value in zip(args, args[1:]) if name == flag]
env = {"PATH": os.environ["PATH"], **dict(pair.split("=", 1) for pair in list_values("--env"))}
assert any("/bridge" in volume for volume in list_values("--volume"))
env["HOME"] = os.environ["HOME"]
command = args[args.index("bash"):]
os.execvpe(command[0], command, env)
"""


def install_managed_gemini(environment):
    link = (
        environment.data_directory / "gemini" / GEMINI_VERSION / "node_modules" / ".bin" / "gemini"
    )
    link.parent.mkdir(parents=True)
    link.symlink_to(GEMINI)


def build_patched_copy(environment, old_text, new_text):
    """Returns the script of a Gemini CLI 0.99.0 in whose bundle `old_text` is replaced."""
    package = environment.root / "patched"
    for path in filter(lambda path: path.is_file(), GEMINI.parent.rglob("*")):
        if path.suffix in (".js", ".toml"):
            content = path.read_bytes().replace(old_text.encode(), new_text.encode())
            write_file(package / "bundle" / path.relative_to(GEMINI.parent), content)
    manifest = {"name": "@google/gemini-cli", "version": "0.99.0", "type": "module"}
    write_file(package / "package.json", json.dumps(manifest))
    (package / "bundle" / GEMINI.name).chmod(0o755)
    return package / "bundle" / GEMINI.name


async def test_children_inherit_neither_the_bridge_nor_its_variables(environment):
    environment.install_program("gemini", f'node -e 0 && exec node {GEMINI} "$@"')
    environment.remove_trust_rules()
    environment.set_gemini_settings(hooks={"BeforeTool": [build_hook("env > hook.env")]})
    configure_mcp_server(environment)
    editor = await environment.start_editor(env={"NODE_OPTIONS": "--no-deprecation"})
    await editor.request("authenticate", {"methodId": "gemini-api-key", "_meta": {"api-key": "k1"}})
    session = await editor.new_session()
    names = ["GEMINI_CLI_NO_RELAUNCH", "GEMINI_CLI_TRUST_WORKSPACE", "GEMINI_CLI_AUTH_OVERRIDE"]
    calls = [build_call("mcp_probe_getenv", name=name) for name in ("NODE_OPTIONS", *names)]

    results = await run_calls(environment, session, build_shell_call("env > shell.env"), *calls)

    assert "register.mjs" not in results[1]
    assert all("=unset" in result for result in results[2:])
    for file_name in ("shell.env", "hook.env"):
        variables = (environment.project / file_name).read_text()
        assert [name for name in ("register.mjs", *names) if name in variables] == []
    assert "NODE_OPTIONS=--no-deprecation\n" in (environment.project / "shell.env").read_text()


@pytest.mark.parametrize("sandbox", ["docker", "sandbox-exec"])
async def test_the_bridge_loads_into_a_sandbox(environment, sandbox):
    stub = write_file(environment.root / "docker.py", DOCKER_STUB)
    environment.install_program("docker", f'exec {sys.executable} {stub} "$@"')
    environment.install_program("sandbox-exec", 'until [ "$1" = sh ]; do shift; done; exec "$@"')
    environment.install_program("getconf", f"echo {environment.root}")
    # Behind a wrapper, Gemini adds its heap flag to the sandbox's NODE_OPTIONS.
    environment.install_program("gemini", f'exec node {GEMINI} "$@"')
    env = {"GEMINI_SANDBOX": sandbox, "NODE_OPTIONS": "--no-deprecation --no-warnings"}
    session = await environment.start_session(env=env)

    await run_calls(environment, session, build_shell_call("env > shell.env"))

    assert session.get_updates("tool_call")[0]["rawInput"] == {"command": "env > shell.env"}
    variables = (environment.project / "shell.env").read_text()
    assert ("\nSANDBOX=" in f"\n{variables}", "/bridge" in variables) == (True, False)


@pytest.mark.parametrize("fault", ["old version", "missing symbol"])
async def test_an_incompatible_gemini_is_replaced_or_reported(environment, fault):
    if fault == "old version":
        script, causes = UNSUPPORTED_GEMINI, ["0.61.0", GEMINI_VERSION]
    else:
        script = build_patched_copy(environment, "recordCompletedToolCalls", "recordToolBatch")
        causes = ["0.99.0", GEMINI_VERSION, "GeminiChat.recordCompletedToolCalls"]
    environment.use_gemini(script)
    install_managed_gemini(environment)
    editor = await environment.start_editor()

    first, second = await editor.new_session(), await editor.new_session()
    for session in (first, first, second):
        await session.prompt("Hi")

    assert (
        first.open_response["_meta"]["broker"]["identity"]["gemini_cli_version"] == GEMINI_VERSION
    )
    assert [len(session.get_updates("notice")) for session in (first, second)] == [1, 0]
    messages = [first.get_notice_text()]
    for env in ({"GEMINI_BROKER_AUTO_INSTALL": "false"}, {"GEMINI_BROKER_GEMINI": str(script)}):
        messages.append((await expect_error(environment.start_session(env=env))).message)
        assert "npm install -g" in messages[-1]
    assert all(cause in message for cause in causes for message in messages), messages


async def test_the_node_beside_gemini_overrides_an_old_one_on_path(environment):
    (environment.bin / "node").symlink_to(shutil.which("node"))
    script = '#!/bin/sh\n[ "$1" = --version ] && echo v18.0.0\n'
    old_node = write_file(environment.root / "old" / "node", script)
    old_node.chmod(0o755)
    session = await environment.start_session(
        env={"PATH": f"{old_node.parent}:{environment.env['PATH']}"}
    )

    assert (await session.prompt("Hi"))["stopReason"] == "end_turn"


async def test_the_minimum_version_runs_the_bridge(environment):
    environment.use_gemini(MINIMUM_GEMINI)
    session = await environment.start_session()

    await run_turn(environment, session, "Go", build_write("a", "text"), build_command("cp a b"))

    assert session.open_response["_meta"]["broker"]["identity"]["gemini_cli_version"] == "0.72.0"
    assert ((environment.project / "b").read_text(), session.get_notice_text()) == ("text", "")
