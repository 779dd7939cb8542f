"""Checks that a record's process is still running, and that its pid has not been reused."""

import functools
import os
import sys
import time

import psutil

from acp_server.identity.sidecar import Record, get_pid_namespace
from acp_server.platforms import get_hostname
from acp_server.settings import CHILD_VARIABLE

# The kernel's boot time shifts slightly whenever the clock is adjusted.
_CLOCK_TOLERANCE_SECONDS = 1


@functools.cache
def describe_current_process() -> Record:
    return {
        "pid": os.getpid(),
        "hostname": get_hostname(),
        "pid_ns": get_pid_namespace(),
        "started_at": time.time(),
        "proc_start": get_start_token(os.getpid()),
    }


def is_alive(record: Record) -> bool:
    if not psutil.pid_exists(record["pid"]) or record.get("pid_ns") not in (
        None,
        get_pid_namespace(),
    ):
        return False
    try:
        process = psutil.Process(record["pid"])
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        created_at = process.create_time()
    except psutil.Error:
        return False
    # The token identifies the process even after a change of the clock or of the hostname.
    if record.get("proc_start") and (token := get_start_token(record["pid"])):
        return bool(record["proc_start"] == token)
    is_local = record["hostname"] == get_hostname()
    return bool(is_local and created_at <= record["started_at"] + _CLOCK_TOLERANCE_SECONDS)


def is_broker_child(pid: int) -> bool:
    """Returns whether `pid` belongs to an agent other than Gemini that a broker has started."""
    try:
        return CHILD_VARIABLE in psutil.Process(pid).environ()
    except psutil.Error:
        return False


def list_ancestors(pid: int) -> list[int]:
    try:
        return [parent.pid for parent in psutil.Process(pid).parents()]
    except psutil.Error:
        return []


def get_start_token(pid: int) -> str | None:
    """Returns the process's exact start: on Linux `<boot id>:<start ticks>`, as in Qwen Code."""
    try:
        if sys.platform != "linux":
            return repr(psutil.Process(pid).create_time())
        with (
            open("/proc/sys/kernel/random/boot_id") as boot_id,
            open(f"/proc/{pid}/stat", "rb") as stat,
        ):
            start_ticks = stat.read().rpartition(b")")[2].split()[19].decode()
            return f"{boot_id.read().strip()}:{start_ticks}"
    except OSError, IndexError, psutil.Error:
        return None
