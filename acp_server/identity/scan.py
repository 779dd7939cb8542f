"""Finds the sidecars that Gemini CLI and Qwen Code sessions have written."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

import psutil

from acp_server.identity import sidecar
from acp_server.identity.homes import get_qwen_home, list_gemini_runtime_homes
from acp_server.identity.liveness import is_alive
from acp_server.identity.sidecar import Record

_QWEN_SUFFIX = ".runtime.json"
_EXTRA_FIELD_TYPES = {"pane": dict, "title": str, "model": str, "state": str}


def list_live_sidecars(env: Mapping[str, str]) -> list[Record]:
    """Returns each live pid's newest record, plus `tool`, `state`, `pane`, `title` and `model`."""
    newest_by_pid: dict[int, Record] = {}
    for tool, path in _list_sidecar_paths(env):
        record = _read_if_live(tool, path)
        if (
            record
            and record["started_at"] >= newest_by_pid.get(record["pid"], record)["started_at"]
        ):
            newest_by_pid[record["pid"]] = record
    return list(newest_by_pid.values())


def find_terminal_sidecar(env: Mapping[str, str], session_id: str) -> Record | None:
    """Returns the live Gemini sidecar of `session_id`, without reading any other sidecar."""
    for project in _list_gemini_projects(env):
        if record := read_terminal_sidecar(os.path.join(project, session_id)):
            return record
    return None


def read_terminal_sidecar(session_directory: str) -> Record | None:
    return _read_if_live("gemini", os.path.join(session_directory, sidecar.NAME))


def get_directory_mtimes(env: Mapping[str, str]) -> list[int]:
    """Returns directory mtimes, which change when a sidecar is created or the hook runs."""
    directories = _list_gemini_projects(env) + _list_qwen_chat_directories(env)
    mtimes = []
    for directory in directories:
        with suppress(OSError):
            mtimes.append(os.stat(directory).st_mtime_ns)
    return mtimes


def _read_if_live(tool: str, path: str) -> Record | None:
    record = sidecar.read_sidecar(path)
    if record is None or not psutil.pid_exists(record["pid"]):
        return None
    extras = sidecar.read_extras(os.path.dirname(path), record["pid"]) if tool == "gemini" else {}
    if "proc_start" in extras:
        record["proc_start"] = extras["proc_start"]
    if not is_alive(record):
        return None
    # The store is the authority for brokered sessions, several of which share a process.
    if extras.get("brokered") or extras.get("pid_ns") not in (None, sidecar.get_pid_namespace()):
        return None
    fields = {
        key: extras[key] if isinstance(extras.get(key), field_type) else None
        for key, field_type in _EXTRA_FIELD_TYPES.items()
    }
    return {**record, **fields, "tool": tool, "state": fields["state"] or "unknown"}


def _list_sidecar_paths(env: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for project in _list_gemini_projects(env):
        for session in list_directory_paths(project):
            yield "gemini", f"{session}{os.sep}{sidecar.NAME}"
    for chat_directory in _list_qwen_chat_directories(env):
        for path in list_directory_paths(chat_directory):
            if path.endswith(_QWEN_SUFFIX):
                yield "qwen", path


def _list_gemini_projects(env: Mapping[str, str]) -> list[str]:
    return [
        *list_directory_paths(os.path.join(home, "tmp")) for home in list_gemini_runtime_homes(env)
    ]


def _list_qwen_chat_directories(env: Mapping[str, str]) -> list[str]:
    projects = list_directory_paths(os.path.join(get_qwen_home(env), "projects"))
    return [os.path.join(project, "chats") for project in projects]


def list_directory_paths(directory: str) -> list[str]:
    try:
        return [f"{directory}{os.sep}{name}" for name in os.listdir(directory)]
    except OSError:
        return []
