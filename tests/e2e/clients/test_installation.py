"""The installed package, in its own virtual environment outside the checkout."""

import subprocess
import sys

import pytest

from acp_clients.demo.model import build_tool_reply
from tests.support.programs import ROOT


def build_wheel(directory):
    subprocess.run([sys.executable, "-m", "build", "--outdir", directory, ROOT], check=True)
    return str(next(directory.glob("*.whl")))


def get_git_url(directory):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [build_wheel, get_git_url])
async def test_an_installed_package_completes_a_turn(environment, tmp_path, source):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv" / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", source(tmp_path / "dist")], check=True)

    broker = str(tmp_path / "venv" / "bin" / "gemini-broker")
    assert broker in environment.run(broker, "setup", "zed").stdout
    assert "an extra" in environment.run(broker, "gateway").stderr
    assert "Commands:" in environment.run(broker, "--acp", "--help").stdout
    session = await environment.start_session(command=[broker])
    environment.model.enqueue_replies(
        build_tool_reply(
            "write_file", file_path=str(environment.project / "made"), content="by the model"
        )
    )
    await session.prompt("Make it")

    assert (environment.project / "made").read_text() == "by the model"
    assert session.get_agent_text() == "Scripted reply."


def test_the_demo_runs_without_credentials_and_does_not_modify_home(environment):
    result = environment.run_cli(
        "demo", env={"GEMINI_API_KEY": None, "GOOGLE_GEMINI_BASE_URL": None}
    )
    assert result.returncode == 0, result.stderr
    assert "The model is scripted" in result.stdout
    assert result.stdout.count("`greet` now takes a name") == 2
    assert result.stdout.count("> Make greet.py") == 2  # Once live, and once in the replay.
    assert not (environment.gemini_home / "tmp").exists()
