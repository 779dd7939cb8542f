"""The runtime sidecar, `runtime.json`, and `runtime.extras.json` in the same directory."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from acp_server.files import write_atomically
from acp_server.platforms import get_hostname

type Record = dict[str, Any]

NAME = "runtime.json"
# The schema of `runtime.json` has no field for the state, the pane or the pid namespace.
EXTRAS_NAME = "runtime.extras.json"
SCHEMA_VERSION = 1
MAX_BYTES = 64 * 1024

HOOK_NAME = "gemini-broker"
IDLE = "idle"
WORKING = "working"
WAITING = "waiting"


def get_pid_namespace() -> int | None:
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return None


def get_pane(env: Mapping[str, str]) -> Record | None:
    if pane := env.get("TMUX_PANE"):
        return {"multiplexer": "tmux", "id": pane}
    if pane := env.get("ZELLIJ_PANE_ID"):
        return {"multiplexer": "zellij", "id": pane, "session": env.get("ZELLIJ_SESSION_NAME")}
    return None


def build_record(pid: int, session_id: str, work_dir: str, version: str | None) -> Record:
    return {
        "schema_version": SCHEMA_VERSION,
        "pid": pid,
        "session_id": session_id,
        "work_dir": work_dir,
        "hostname": get_hostname(),
        "started_at": time.time(),
        "gemini_cli_version": version,
    }


def write_sidecar(directory: str, record: Record, **extras: Any) -> None:
    """Writes `record` and `extras`. Ignores `OSError`, so that the session is not blocked."""
    write_extras(directory, record["pid"], **extras)
    with suppress(OSError):
        write_atomically(os.path.join(directory, NAME), json.dumps(record).encode() + b"\n")


def write_extras(directory: str, pid: int, **extras: Any) -> None:
    data = json.dumps({"pid": pid, "pid_ns": get_pid_namespace(), **extras}).encode()
    with suppress(OSError):
        write_atomically(os.path.join(directory, EXTRAS_NAME), data, durable=False)


def remove_sidecar(directory: str, pid: int) -> None:
    """Removes the sidecar in `directory` if its record has `pid`."""
    record = read_sidecar(os.path.join(directory, NAME))
    if record and record["pid"] == pid:
        with suppress(OSError):
            os.unlink(os.path.join(directory, NAME))
            os.unlink(os.path.join(directory, EXTRAS_NAME))
            os.rmdir(directory)


def read_sidecar(path: str) -> Record | None:
    record = read_json_object(path)
    is_valid = (
        type(record.get("schema_version")) is int
        and record["schema_version"] == SCHEMA_VERSION
        and type(record.get("pid")) is int
        and 0 < record["pid"] < 2**31
        and type(record.get("started_at")) in (int, float)
        and 0 <= record["started_at"] < 2**35
        and all(type(record.get(key)) is str for key in ("session_id", "work_dir", "hostname"))
        and isinstance(record.get("gemini_cli_version"), str | None)
    )
    return record if is_valid else None


def read_extras(directory: str, pid: int) -> Record:
    extras = read_json_object(os.path.join(directory, EXTRAS_NAME))
    return extras if extras.get("pid") == pid else {}


def read_head(path: str, byte_count: int = MAX_BYTES) -> bytes:
    # Without O_NONBLOCK, a named pipe at `path` would hang every reader.
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
    try:
        return os.read(descriptor, byte_count)
    finally:
        os.close(descriptor)


def read_json_object(path: str) -> Record:
    try:
        data = read_head(path, MAX_BYTES + 1)
        value = json.loads(data.decode("utf-8-sig")) if len(data) <= MAX_BYTES else None
    except OSError, ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}
