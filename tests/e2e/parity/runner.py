"""Runs one scripted scenario on `gemini -p`, through an ACP client and through `exec`."""

import asyncio
import shutil
from pathlib import Path
from typing import NamedTuple

from tests.e2e.parity.differences import normalize_result
from tests.e2e.parity.scripting import build_reply, list_tool_results
from tests.support.editor import (
    FILE_CAPABILITIES,
    NOTICE_CAPABILITIES,
    RpcErrorResponse,
    select_option,
)

# By `exec` level: the value of `--approval-mode`, and the ACP mode.
MODES = {"low": ("default", "default"), "medium": ("auto_edit", "autoEdit"), "high": ("yolo",) * 2}


class Outcome(NamedTuple):
    results: list[str]
    files: dict[str, bytes]
    requests: list


async def read_utf8_file(params):
    """An editor's handler that keeps line endings, and fails on another encoding."""
    try:
        return {"content": Path(params["path"]).read_bytes().decode()}
    except (OSError, UnicodeDecodeError) as error:
        raise RpcErrorResponse({"code": -32603, "message": str(error)}) from None


async def run_terminal(environment, level):
    command = ["gemini", "-p", "Go", f"--approval-mode={MODES[level][0]}"]
    process = await asyncio.to_thread(
        environment.run, *command, env={"GEMINI_CLI_NO_RELAUNCH": "1"}
    )
    assert process.returncode == 0, process.stderr


async def run_editor(environment, level):
    session = await environment.start_session(capabilities=FILE_CAPABILITIES | NOTICE_CAPABILITIES)
    session.editor.handlers["session/request_permission"] = select_option("reject_once")
    session.editor.handlers["fs/read_text_file"] = read_utf8_file
    await session.request("set_mode", modeId=MODES[level][1])
    assert (await session.prompt("Go"))["stopReason"] == "end_turn"
    await session.request("close")


async def run_exec(environment, level):
    process = await asyncio.to_thread(environment.run_cli, "exec", "Go", "--auto", level)
    assert process.returncode == 0, process.stderr


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


async def run_on_all_front_ends(environment, steps, level):
    """Returns the outcomes of `gemini -p`, the editor and `exec`, each from the same files.

    A step is one tool call, or a list of calls that the model makes in one response.
    """
    project, outcomes = environment.project, []
    template = shutil.copytree(project, environment.root / "template")
    for run in (run_terminal, run_editor, run_exec):
        # A warm Gemini has the project as its working directory, so only the entries are replaced.
        for path in project.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copytree(template, project, dirs_exist_ok=True)
        environment.model.requests.clear()
        environment.model.enqueue_replies(
            *(build_reply(*step) if isinstance(step, list) else build_reply(step) for step in steps)
        )
        await run(environment, level)
        requests = list(environment.model.requests)
        results = [normalize_result(result) for result in list_tool_results(requests)]
        outcomes.append(Outcome(results, read_files(project), requests))
    return outcomes


async def assert_parity(environment, steps, level="high"):
    """Asserts equal tool results and files, and returns the outcomes."""
    outcomes = terminal, *brokered = await run_on_all_front_ends(environment, steps, level)
    for outcome in brokered:
        for result, expected in zip(outcome.results, terminal.results, strict=True):
            assert result == expected, f"\n{result[:1500]}\n!=\n{expected[:1500]}"
        assert outcome.files == terminal.files, (outcome.files.keys(), terminal.files.keys())
    return outcomes
