"""A session's pane, located by the session ID and the record that the pane's runner writes."""

import math
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

from acp_clients.panes import backends
from acp_clients.panes.backends import Backend, SessionState
from acp_clients.panes.files import Handoff, read_record, write_handoff
from acp_server import paths, platforms
from acp_server.jsonrpc.errors import InvalidParamsError, RpcError
from acp_server.protocol.content import Json

_OPEN_TIMEOUT_SECONDS = 90
_EXIT_TIMEOUT_SECONDS = 10


class Pane:
    def __init__(self, session_id: str) -> None:
        if not re.match(r"[A-Za-z0-9_-]{8}", session_id):
            raise InvalidParamsError(f"There is no pane {session_id}. See `pane list`.")
        self.session_id = session_id
        self.name = f"gb-{session_id[:8]}"
        self._record_file = Path(paths.get_data_path("panes", f"{session_id[:8]}.json"))

    def find_backend(self) -> tuple[Backend | None, SessionState]:
        record = read_record(self._record_file)
        for backend in backends.get_installed_backends(record.tmux_socket if record else None):
            if (state := backend.get_state(self.name)) is not SessionState.MISSING:
                return backend, state
        return None, SessionState.MISSING

    def get_status(self) -> Json:
        (backend, state), record = self.find_backend(), read_record(self._record_file)
        reason = None
        if state is SessionState.EXITED:
            reason = "session_exited"
        elif record and record.exit_status is not None:
            reason = "exited"
        elif state is SessionState.MISSING:
            reason = "session_missing"
        elif not (record and record.is_alive()):
            reason = "pane_missing"
        return {
            "session_id": record.session_id if record else self.session_id,
            "backend": backend and backend.name,
            "name": self.name,
            "alive": reason is None,
            "reason": reason,
            "state": record.state if record and reason is None else None,
            "pid": record and record.pid,
            "pane_id": record and record.pane_id,
            "exit_status": record and record.exit_status,
        }

    def spawn(self, backend: Backend, cwd: str, chat_options: Json) -> None:
        """Starts the pane and waits until it has opened the session. No-op if it is alive."""
        with open(os.path.join(paths.make_data_directory("panes"), "lock"), "w") as lock:
            platforms.lock_file(lock.fileno())
            if self.get_status()["alive"]:
                return
            existing_backend, state = self.find_backend()
            if existing_backend and state is SessionState.RUNNING:
                self._start_runner(existing_backend.add_pane, cwd, chat_options)
                return
            if existing_backend:
                # zellij would resurrect an exited session with its old commands.
                existing_backend.remove_session(self.name)
            try:
                self._start_runner(backend.create_session, cwd, chat_options)
            except BaseException:
                backend.remove_session(self.name)
                self._record_file.unlink(missing_ok=True)
                raise

    def wait_until_idle(self, timeout: float | None) -> None:
        """Returns when the running and the queued turns have ended."""
        deadline = time.monotonic() + (timeout or math.inf)
        while (record := read_record(self._record_file)) and record.state != "idle":
            if record.exit_status is not None or not record.is_alive():
                raise RpcError("The pane exited during a turn.")
            if time.monotonic() > deadline:
                raise RpcError(f"The pane is still {record.state} after {timeout:g} s.")
            time.sleep(0.05)
        if record is None:
            raise RpcError("There is no such pane.")

    def close(self) -> bool:
        """Closes the pane. Returns `False` if it did not exist."""
        (backend, _), record = self.find_backend(), read_record(self._record_file)
        if backend:
            backend.remove_session(self.name)
        deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
        while record and record.is_alive():
            if time.monotonic() > deadline:
                raise RpcError(f"The pane's process {record.pid} is still running.")
            time.sleep(0.02)
        self._record_file.unlink(missing_ok=True)
        return bool(backend or record)

    def _start_runner(
        self, start: Callable[[str, list[str]], None], cwd: str, chat_options: Json
    ) -> None:
        """Starts the runner, passing the environment and prompt in a private temporary file."""
        self._record_file.unlink(missing_ok=True)
        directory = os.path.dirname(paths.get_socket_path())
        paths.make_private_directory(directory)
        handoff_file = Path(directory, f"{self.name}.handoff")
        handoff = Handoff(cwd, chat_options, dict(os.environ), str(self._record_file))
        write_handoff(handoff_file, handoff)
        try:
            start(
                self.name,
                [sys.executable, "-P", "-m", "acp_clients.panes.runner", str(handoff_file)],
            )
            self._wait_until_open()
        finally:
            handoff_file.unlink(missing_ok=True)

    def _wait_until_open(self) -> None:
        deadline = time.monotonic() + _OPEN_TIMEOUT_SECONDS
        while not ((record := read_record(self._record_file)) and record.is_open):
            if record and (record.exit_status is not None or not record.is_alive()):
                raise RpcError(record.error or "The pane exited before it opened the session.")
            if time.monotonic() > deadline:
                raise RpcError(f"The pane did not open the session in {_OPEN_TIMEOUT_SECONDS} s.")
            time.sleep(0.02)


def list_panes() -> list[Pane]:
    records = map(read_record, sorted(Path(paths.get_data_path("panes")).glob("*.json")))
    return [Pane(record.session_id) for record in records if record]


def find_pane(id_prefix: str) -> Pane:
    matches = [pane for pane in list_panes() if id_prefix and pane.session_id.startswith(id_prefix)]
    if len(matches) > 1:
        session_ids = ", ".join(pane.session_id for pane in matches)
        raise InvalidParamsError(f"The ID prefix {id_prefix} is ambiguous: {session_ids}.")
    return matches[0] if matches else Pane(id_prefix)
