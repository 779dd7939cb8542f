"""Reads the records of live sessions that Claude Code, Copilot CLI and Codex keep.

None of these formats is documented, so a record that does not match is skipped.
"""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress

import psutil

from acp_server.identity import homes, liveness, sidecar
from acp_server.identity.scan import list_directory_paths
from acp_server.identity.sidecar import Record

_CLAUDE_STATES = {
    "idle": sidecar.IDLE,
    "busy": sidecar.WORKING,
    "shell": sidecar.WORKING,
    "waiting": sidecar.WAITING,
}
_CLAUDE_FILE = re.compile(r"([1-9][0-9]{0,8})\.json")
_PID_NAMESPACE = re.compile(r"pid:\[([0-9]+)\]")
_COPILOT_LOCK = re.compile(r"inuse\.([1-9][0-9]{0,8})\.lock")
# A line of /proc/locks for a held lock, with the holder's pid and the file's inode.
_HELD_LOCK = re.compile(r"^\d+: FLOCK +\w+ +WRITE +(\d+) \w+:\w+:(\d+) ", re.MULTILINE)
# The first line of a Codex rollout contains the system prompt.
_MAX_ROLLOUT_HEADER_BYTES = 2**20


def list_claude_sessions(env: Mapping[str, str]) -> Iterator[Record]:
    for path in list_directory_paths(os.path.join(homes.get_claude_home(env), "sessions")):
        match = _CLAUDE_FILE.fullmatch(os.path.basename(path))
        if not (match and psutil.pid_exists(pid := int(match[1]))):
            continue
        fields = sidecar.read_json_object(path)
        milliseconds = fields.get("startedAt")
        if not (isinstance(milliseconds, int | float) and 0 <= milliseconds < 2**45):
            continue
        record = _build_record(
            "claude", pid, fields.get("sessionId"), fields.get("cwd"), milliseconds / 1000
        )
        if record is None:
            continue
        if match := _PID_NAMESPACE.search(str(fields.get("pidDomain"))):
            record["pid_ns"] = int(match[1])
        if sys.platform == "linux" and fields.get("procStart"):
            boot_id = (liveness.get_start_token(pid) or "").partition(":")[0]
            record["proc_start"] = f"{boot_id}:{fields['procStart']}"
        title = fields.get("name")
        yield record | {
            "state": _CLAUDE_STATES.get(str(fields.get("status")), "unknown"),
            "title": title if isinstance(title, str) else None,
        }


def list_copilot_sessions(env: Mapping[str, str]) -> Iterator[Record]:
    """Lists the directory of every session that Copilot has ever had."""
    for directory in list_directory_paths(
        os.path.join(homes.get_copilot_home(env), "session-state")
    ):
        for path in list_directory_paths(directory):
            match = _COPILOT_LOCK.fullmatch(path, len(directory) + 1)
            if not (match and psutil.pid_exists(pid := int(match[1]))):
                continue
            with suppress(OSError):
                text = sidecar.read_head(os.path.join(directory, "workspace.yaml")).decode(
                    errors="replace"
                )
                session_id, cwd = os.path.basename(directory), _read_yaml_string(text, "cwd")
                if record := _build_record("copilot", pid, session_id, cwd, os.stat(path).st_mtime):
                    yield record | {"title": _read_yaml_string(text, "name")}


def list_codex_sessions(env: Mapping[str, str]) -> Iterator[Record]:
    """Finds the holders in /proc/locks, because taking a lock to test it would disturb Codex."""
    paths = list_directory_paths(os.path.join(homes.get_codex_home(env), "thread-writer-locks"))
    holders: dict[int, list[int]] = {}
    if paths:
        with suppress(OSError), open("/proc/locks") as locks:
            for pid, inode in _HELD_LOCK.findall(locks.read()):
                holders.setdefault(int(inode), []).append(int(pid))
    for path in paths:
        thread_id, extension = os.path.splitext(os.path.basename(path))
        if extension != ".lock" or thread_id.startswith("."):
            continue
        with suppress(OSError, psutil.Error):
            status = os.stat(path)
            for pid in holders.get(status.st_ino, []):
                if record := _describe_codex_thread(pid, thread_id, path, status.st_mtime):
                    yield record


def _describe_codex_thread(pid: int, thread_id: str, lock: str, locked_at: float) -> Record | None:
    process = psutil.Process(pid)
    open_paths = [file.path for file in process.open_files()]
    if os.path.realpath(lock) not in open_paths:  # The inode is on another file system.
        return None
    header: Record = {}
    for path in open_paths:
        if path.endswith(f"-{thread_id}.jsonl"):
            with suppress(OSError, ValueError, LookupError, TypeError):
                line = sidecar.read_head(path, _MAX_ROLLOUT_HEADER_BYTES).partition(b"\n")[0]
                header = dict(json.loads(line)["payload"])
    if header.get("thread_source") == "subagent":
        return None
    # The file may be older than its holder, and a held lock proves that the holder is alive.
    started_at = max(locked_at, process.create_time())
    return _build_record("codex", pid, thread_id, header.get("cwd") or process.cwd(), started_at)


def _build_record(
    tool: str, pid: int, session_id: object, cwd: object, started_at: float
) -> Record | None:
    if not (isinstance(session_id, str) and isinstance(cwd, str)):
        return None
    unknown = {"state": "unknown", "title": None, "model": None, "pane": None}
    record = sidecar.build_record(pid, session_id, cwd, None)
    return record | unknown | {"tool": tool, "started_at": started_at}


def _read_yaml_string(text: str, key: str) -> str | None:
    """Returns a top-level scalar that is on one line."""
    if (match := re.search(rf"^{key}: ([^|>\n].*)$", text, re.MULTILINE)) is None:
        return None
    value = match[1].rstrip()
    if value.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(value))
    return value[1:-1].replace("''", "'") if value.startswith("'") else value
