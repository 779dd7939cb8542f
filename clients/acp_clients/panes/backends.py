"""The tmux and zellij backends."""

import enum
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Protocol

from acp_server import paths, platforms
from acp_server.files import write_atomically
from acp_server.jsonrpc.errors import RpcError

_TIMEOUT_SECONDS = 20
_MAX_SOCKET_PATH_BYTES = 103 if sys.platform == "darwin" else 107
_LAYOUT = """layout {
    pane name="Gemini" command=%s close_on_exit=true { args %s; }
    pane size=1 borderless=true { plugin location="zellij:compact-bar"; }
}
"""


class SessionState(enum.Enum):
    MISSING = enum.auto()
    RUNNING = enum.auto()
    EXITED = enum.auto()


class Backend(Protocol):
    name: str

    def validate_name(self, session: str) -> None:
        """Raises `RpcError` if a session named `session` cannot be created."""

    def get_state(self, session: str) -> SessionState: ...

    def create_session(self, session: str, command: list[str]) -> None: ...

    def add_pane(self, session: str, command: list[str]) -> None: ...

    def remove_session(self, session: str) -> None: ...

    def get_attach_command(self, session: str) -> list[str]: ...


class Tmux:
    """`=` makes a target match exactly. A multi-argument command runs without a shell."""

    name = "tmux"

    def __init__(self, socket: str | None = None) -> None:
        self._command = ["tmux", "-S", socket] if socket else ["tmux"]

    def validate_name(self, session: str) -> None:
        pass

    def get_state(self, session: str) -> SessionState:
        names = _run_command(
            *self._command, "list-sessions", "-F", "#{session_name}", ignore_failure=True
        )
        return SessionState.RUNNING if session in names.splitlines() else SessionState.MISSING

    def create_session(self, session: str, command: list[str]) -> None:
        _run_command(*self._command, "new-session", "-d", "-s", session, "--", *command)

    def add_pane(self, session: str, command: list[str]) -> None:
        _run_command(*self._command, "new-window", "-t", f"={session}:", "--", *command)

    def remove_session(self, session: str) -> None:
        _run_command(*self._command, "kill-session", "-t", f"={session}", ignore_failure=True)

    def get_attach_command(self, session: str) -> list[str]:
        return [
            *self._command,
            "switch-client" if "TMUX" in os.environ else "attach",
            "-t",
            f"={session}",
        ]


class Zellij:
    name = "zellij"

    def validate_name(self, session: str) -> None:
        """Rejects a socket path over the platform's limit, on which zellij hangs."""
        path = self._get_socket_path(session)
        if len(os.fsencode(path)) > _MAX_SOCKET_PATH_BYTES:
            raise RpcError(
                f"zellij's socket {path} would be over {_MAX_SOCKET_PATH_BYTES} bytes long. "
                "Set ZELLIJ_SOCKET_DIR to a shorter path."
            )

    def get_state(self, session: str) -> SessionState:
        """Lists sessions to remove stale sockets, then checks the socket: listings can omit it."""
        listing = _run_command(
            "zellij", "list-sessions", "--no-formatting", ignore_failure=True
        ).splitlines()
        if os.path.exists(self._get_socket_path(session)):
            return SessionState.RUNNING
        is_listed = any(line.partition(" ")[0] == session for line in listing)
        return SessionState.EXITED if is_listed else SessionState.MISSING

    def create_session(self, session: str, command: list[str]) -> None:
        """Creates the session from a layout, because `run` would add a shell pane."""
        program, *args = (json.dumps(argument, ensure_ascii=False) for argument in command)
        layout = os.path.join(paths.make_data_directory("panes"), "layout.kdl")
        write_atomically(layout, (_LAYOUT % (program, " ".join(args))).encode(), durable=False)
        _run_command(
            "zellij",
            "attach",
            "--create-background",
            session,
            "options",
            "--default-layout",
            layout,
        )

    def add_pane(self, session: str, command: list[str]) -> None:
        _run_command(
            "zellij",
            "--session",
            session,
            "run",
            "--close-on-exit",
            "--name",
            "Gemini",
            "--",
            *command,
        )

    def remove_session(self, session: str) -> None:
        """Retries until the session is gone: zellij can drop the command or re-save the session."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while self.get_state(session) is not SessionState.MISSING and time.monotonic() < deadline:
            _run_command("zellij", "delete-session", "--force", session, ignore_failure=True)

    def get_attach_command(self, session: str) -> list[str]:
        return ["zellij", "attach", session]

    def _get_socket_path(self, session: str) -> str:
        runtime = os.environ.get("XDG_RUNTIME_DIR")
        default = (
            f"{runtime}/zellij"
            if runtime
            else f"{tempfile.gettempdir()}/zellij-{platforms.get_user_id()}"
        )
        version = _run_command("zellij", "--version").split()[-1]
        subdirectory = version if version.startswith("0.43.") else "contract_version_1"
        return os.path.join(os.environ.get("ZELLIJ_SOCKET_DIR") or default, subdirectory, session)


def get_installed_backends(tmux_socket: str | None = None) -> list[Backend]:
    """Returns the backends on PATH: tmux first when inside tmux, otherwise zellij first."""
    candidates: list[Backend] = [Zellij(), Tmux(tmux_socket)]
    if "TMUX" in os.environ:
        candidates.reverse()
    return [
        backend
        for backend in candidates
        if platforms.find_executable(backend.name, os.environ.get("PATH"))
    ]


def _run_command(*command: str, ignore_failure: bool = False) -> str:
    # A spawned multiplexer server would keep a pipe open, so output goes to a file.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            result = subprocess.run(
                [platforms.require_executable(command[0], os.environ), *command[1:]],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=_TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise RpcError(f"{command[0]} timed out after {_TIMEOUT_SECONDS} s.") from None
        output.seek(0)
        text = output.read()
    if result.returncode and not ignore_failure:
        raise RpcError(f"{command[0]} failed: {text.strip()}")
    return text
