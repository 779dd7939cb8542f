"""Writes a terminal session's sidecar: `python -m acp_server.gemini.hook PID < EVENT`.

Gemini's hook starts it in the background, so events can arrive out of order.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from acp_server import platforms
from acp_server.agents.gemini.chat_files import chat_paths
from acp_server.agents.gemini.chat_files.chat_log import get_text
from acp_server.identity import liveness, sidecar
from acp_server.identity.homes import find_registered_project_directory, get_gemini_runtime_home
from acp_server.jsonrpc.codec import decode
from acp_server.protocol.content import Json
from acp_server.storage.records import derive_title

_STATE_BY_EVENT = {
    "SessionStart": sidecar.IDLE,
    "BeforeAgent": sidecar.WORKING,
    "Notification": sidecar.WAITING,
    "AfterTool": sidecar.WORKING,
    "AfterAgent": sidecar.IDLE,
}
_RESUME_WATCH_SECONDS = 10
_POLL_SECONDS = 0.1


def main() -> None:
    pid, event = int(sys.argv[1]), decode(sys.stdin.buffer.read())
    project = find_registered_project_directory(get_gemini_runtime_home(os.environ), event["cwd"])
    if project is None:
        return
    session_directory = os.path.join(project, event["session_id"])
    is_latest = _record_event(session_directory, pid, event)
    if event.get("source") == "resume":
        # Gemini deletes the session's directory soon after this event.
        deadline = time.monotonic() + _RESUME_WATCH_SECONDS
        while is_latest and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            os.kill(pid, 0)  # Raises after Gemini has exited.
            if not _is_owned(session_directory, pid):
                is_latest = _record_event(session_directory, pid, event)


def _record_event(session_directory: str, pid: int, event: Json) -> bool:
    """Writes the sidecar for `event`. Returns False if a later event has been recorded."""
    project = os.path.dirname(session_directory)
    with _lock_directory(project):
        has_sidecar = _is_owned(session_directory, pid)
        candidates = [session_directory] if has_sidecar else map(str, Path(project).iterdir())
        previous_extras = {
            path: sidecar.read_extras(path, pid) for path in candidates if _is_owned(path, pid)
        }
        event_times = (extras.get("event_time", "") for extras in previous_extras.values())
        if max(event_times, default="") > event["timestamp"]:
            return False
        extras = _build_extras(event, project, previous_extras.get(session_directory, {}))
        extras["proc_start"] = liveness.get_start_token(pid)
        if has_sidecar:
            sidecar.write_extras(session_directory, pid, **extras)
        else:
            for path in previous_extras:  # The sessions that /clear or /resume has replaced.
                sidecar.remove_sidecar(path, pid)
            record = sidecar.build_record(pid, event["session_id"], event["cwd"], None)
            sidecar.write_sidecar(session_directory, record, **extras)
        os.utime(project)  # Readers poll this modification time.
    return True


def _build_extras(event: Json, project: str, previous_extras: Json) -> Json:
    title, model = previous_extras.get("title"), previous_extras.get("model")
    if not previous_extras or event["hook_event_name"] == "AfterAgent":
        # While a session is being resumed, the event's `transcript_path` names another file.
        for chat in chat_paths.read_chat_files([Path(project)], event["session_id"]).values():
            for prompt, *_ in chat.list_turns()[:1]:
                title = derive_title(get_text(prompt.get("displayContent") or prompt["content"]))
            models = (message.get("model") for message in reversed(chat.messages.values()))
            model = next(filter(None, models), model)
    return {
        "event_time": event["timestamp"],
        "state": _STATE_BY_EVENT[event["hook_event_name"]],
        "pane": sidecar.get_pane(os.environ),
        "title": title or derive_title(event.get("prompt", "")),
        "model": model,
    }


def _is_owned(session_directory: str, pid: int) -> bool:
    """Returns whether the sidecar belongs to process `pid`, not to an earlier use of that pid."""
    record = sidecar.read_sidecar(os.path.join(session_directory, sidecar.NAME))
    return record is not None and record["pid"] == pid and liveness.is_alive(record)


@contextmanager
def _lock_directory(directory: str) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        platforms.lock_file(descriptor)
        yield
    finally:
        os.close(descriptor)


if __name__ == "__main__":
    main()
