import json
import os
import shutil
import subprocess

import psutil
import pytest

from tests.support.editor import expect_error
from tests.support.environment import write_file
from tests.support.programs import GEMINI, GEMINI_VERSION, UNSUPPORTED_GEMINI


def restrict_path(environment, *programs):
    (environment.bin / "gemini").unlink()
    for name in programs:
        (environment.bin / name).symlink_to(shutil.which(name))
    environment.env["PATH"] = str(environment.bin)


def get_npm_environment():
    """Returns the real user's npm registry and cache settings, which the isolated home lacks."""
    env = {
        name: value
        for name, value in os.environ.items()
        if name.lower().startswith(("npm_", "node_extra")) or name.lower().endswith("_proxy")
    }
    for name in ("userconfig", "globalconfig", "cache"):
        env[f"npm_config_{name}"] = subprocess.check_output(
            ["npm", "config", "get", name], text=True
        ).strip()
    online_env = {"npm_config_offline": None, "npm_config_prefer_offline": "true"}
    return {**env, **online_env, "no_proxy": "127.0.0.1"}


async def test_the_gemini_setting_overrides_path(environment):
    environment.use_gemini(UNSUPPORTED_GEMINI)
    session = await environment.start_session(env={"GEMINI_BROKER_GEMINI": str(GEMINI)})
    assert (
        session.open_response["_meta"]["broker"]["identity"]["gemini_cli_version"] == GEMINI_VERSION
    )
    assert (
        "/no/gemini"
        in (await expect_error(environment.start_session("--gemini=/no/gemini"))).message
    )


async def test_with_no_gemini_the_tested_one_is_installed(environment):
    restrict_path(environment, "node", "npm", "sh")
    session = await environment.start_session(env=get_npm_environment())
    await session.prompt("Hi")
    progress = [entry["message"] for entry in session.editor.get_calls("_broker/progress")]
    assert (progress[0].split()[0], progress[-1]) == (
        "Installing",
        f"Installed Gemini CLI {GEMINI_VERSION}.",
    )
    assert [entry.name for entry in (environment.data_directory / "gemini").iterdir()] == [
        GEMINI_VERSION
    ]
    assert session.get_agent_text() == "Scripted reply."


async def test_auto_install_can_be_disabled_and_a_failure_leaves_no_files(environment):
    restrict_path(environment, "node")
    environment.install_program("npm", "echo 'network is down' >&2; exit 1")
    error = await expect_error(
        environment.start_session(env={"GEMINI_BROKER_AUTO_INSTALL": "false"})
    )
    assert "npm install -g @google/gemini-cli" in error.message
    assert "network is down" in (await expect_error(environment.start_session())).message
    assert not list((environment.data_directory / "gemini").iterdir())


async def test_a_missing_node_is_reported_with_the_fix(environment):
    restrict_path(environment)
    assert "Install Node.js 26" in (await expect_error(environment.start_session())).message
    environment.use_gemini(GEMINI)
    error = await expect_error(environment.start_session())
    assert ("Install Node.js 26" in error.message, error.data) == (True, {"missing": "node"})
    process = environment.run_cli("doctor")
    assert (process.returncode, "Install Node.js 26" in process.stdout) == (1, True)


@pytest.mark.parametrize("function_name", ["enableCompileCache", "flushCompileCache"])
async def test_a_node_that_lacks_a_function_is_reported_with_the_fix(environment, function_name):
    preload = write_file(
        environment.root / "old.cjs", f"delete require('node:module').{function_name};"
    )
    error = await expect_error(
        environment.start_session(env={"NODE_OPTIONS": f"--require={preload}"})
    )
    assert "Install Node.js 26" in error.message


async def test_a_gemini_too_old_for_acp_is_reported_with_the_fix(environment):
    package = environment.root / "old"
    write_file(
        package / "package.json", json.dumps({"name": "@google/gemini-cli", "version": "0.9.0"})
    )
    script = write_file(package / "dist" / "index.js", "")
    script.chmod(0o755)
    environment.use_gemini(script)
    environment.env["GEMINI_BROKER_AUTO_INSTALL"] = "false"
    assert "0.9.0" in (await expect_error(environment.start_session())).message
    environment.install_program("gemini", "echo 'Unknown argument: acp' >&2; exit 1")
    message = (await expect_error(environment.start_session())).message
    assert ("too old for --acp" in message, "npm install -g" in message) == (True, True)


def test_doctor_passes_a_valid_installation(environment):
    findings = {entry["name"]: entry["status"] for entry in environment.run_cli_json("doctor")}
    assert set(findings.values()) == {"ok"}
    assert {"Node.js", "Gemini CLI", "Sign-in", "Session", "Store"} <= findings.keys()


async def test_gemini_gets_the_same_heap_limit_as_after_its_relaunch(environment):
    probe = write_file(
        environment.root / "probe.cjs",
        """setImmediate(() => require("fs").writeFileSync(`${__dirname}/heap-${process.pid}`,
            String(require("v8").getHeapStatistics().heap_size_limit)));""",
    )

    session = await environment.start_session(env={"NODE_OPTIONS": f"--require={probe}"})

    pid = session.open_response["_meta"]["broker"]["identity"]["pid"]
    limit = int((environment.root / f"heap-{pid}").read_text())
    assert limit == pytest.approx(psutil.virtual_memory().total / 2, abs=2**28)
