"""`ps` for Claude Code, Codex and Copilot CLI sessions that run without the broker."""

import asyncio
import json
import os
import signal
import subprocess
import time

import pytest

from acp_server.identity import liveness
from acp_server.identity.live import LiveSessionReader
from tests.support.agent_model import Pause, serve_agent_model
from tests.support.environment import wait_for_exit, write_file
from tests.support.other_agents import install_agent
from tests.support.programs import CODEX, NODE_MODULES

# Above Linux's maximum.
DEAD_PID = 2**22 + 1


@pytest.mark.parametrize("name", ["claude", "codex"])
async def test_a_real_session_is_listed_until_it_is_killed(environment, name):
    [claude] = NODE_MODULES.glob("@anthropic-ai/claude-agent-sdk-*[!l]/claude")
    command = (
        [claude, "-p"] if name == "claude" else ["node", CODEX, "exec", "--skip-git-repo-check"]
    )
    with serve_agent_model() as model:
        install_agent(environment, name, model)
        model.scripts["Please wait"] = [pause := Pause()]
        process = await asyncio.create_subprocess_exec(
            *command,
            "Please wait",
            cwd=environment.project,
            env=environment.env,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            assert await asyncio.to_thread(pause.started.wait, 60)
            [entry] = environment.run_cli_json("ps", "--pid", str(process.pid))
            editor = await environment.start_editor(cwd=environment.home)
            [daemon_entry] = (await editor.request("_broker/live"))["sessions"]
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            await process.wait()

    assert (entry["tool"], entry["work_dir"]) == (name, str(environment.project))
    assert daemon_entry["session_id"] == entry["session_id"]
    assert entry["session_id"] in json.dumps(model.requests)
    await wait_for_exit(entry["pid"])
    assert environment.run_cli_json("ps") == []


def list_sessions(home):
    entries = LiveSessionReader({"HOME": str(home)}).list_entries([])
    return [
        (item["tool"], item["session_id"], item["work_dir"], item["title"], item["state"])
        for item in entries
    ]


@pytest.mark.parametrize(
    ("changes", "is_live"),
    [
        ({}, True),
        ({"procStart": None}, True),
        ({"procStart": "1"}, False),
        ({"procStart": None, "startedAt": 1000}, False),
        ({"pidDomain": "linux:machine:pid:[1]"}, False),
        ({"startedAt": "now"}, False),
        ({"cwd": 3}, False),
    ],
)
def test_a_claude_record_must_match_its_process(tmp_path, changes, is_live):
    record = {
        "sessionId": "id",
        "cwd": "/project",
        "startedAt": time.time() * 1000,
        "procStart": liveness.get_start_token(os.getpid()).partition(":")[2],
        "status": "busy",
        "name": "Title",
    }
    for pid in (os.getpid(), DEAD_PID):
        path = tmp_path / ".claude" / "sessions" / f"{pid}.json"
        write_file(path, json.dumps({"pid": pid, **record, **changes}))
    assert list_sessions(tmp_path) == [("claude", "id", "/project", "Title", "working")] * is_live


def test_a_copilot_lock_must_be_newer_than_its_process(tmp_path):
    root = tmp_path / ".copilot" / "session-state"
    for name, pid in (("live", os.getpid()), ("reused", os.getpid()), ("crashed", DEAD_PID)):
        write_file(root / name / f"inuse.{pid}.lock", f"{pid}\n")
        write_file(root / name / "workspace.yaml", "id: x\ncwd: /a b\nname: 'Fix: it''s broken'\n")
    os.utime(root / "reused" / f"inuse.{os.getpid()}.lock", (1, 1))
    write_file(root / "incomplete" / f"inuse.{os.getpid()}.lock", "")
    assert list_sessions(tmp_path) == [("copilot", "live", "/a b", "Fix: it's broken", "unknown")]
