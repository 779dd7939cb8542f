"""The pane's process: runs `chat`, and records its pid, pane ID and exit status."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import anyio

from acp_clients.chat.app import ChatOptions, run_chat
from acp_clients.display import sanitize_text
from acp_clients.panes.files import PaneRecord, consume_handoff, write_record
from acp_server.identity import liveness, sidecar
from acp_server.jsonrpc.errors import RpcError

# These variables describe the pane's terminal, so the caller's values must not replace them.
_TERMINAL_PREFIXES = ("TERM", "COLORTERM", "TMUX", "ZELLIJ", "COLUMNS", "LINES")


def main() -> None:
    handoff = consume_handoff(Path(sys.argv[1]))
    _replace_environment(handoff.env)
    options = ChatOptions(**handoff.chat_options)
    assert options.session_id
    pane = sidecar.get_pane(os.environ) or {}
    record = PaneRecord(
        options.session_id, os.getpid(), liveness.describe_current_process(), pane.get("id")
    )
    if pane.get("multiplexer") == "tmux":
        record.tmux_socket = os.environ["TMUX"].rsplit(",", 2)[0]
    record_file = Path(handoff.record_file)
    write_record(record_file, record)

    def record_state(state: str) -> None:
        record.is_open, record.state = True, state
        write_record(record_file, record)

    try:
        os.chdir(handoff.cwd)
        anyio.run(run_chat, options, record_state)
        record.exit_status = 0
    except (RpcError, OSError) as error:
        record.exit_status, record.error = 1, str(error)
    write_record(record_file, record)
    if record.exit_status:
        with suppress(EOFError, OSError):
            input(sanitize_text(f"{record.error}\nPress Enter to close this pane."))


def _replace_environment(caller_env: dict[str, str]) -> None:
    for name in list(os.environ):
        if not name.startswith(_TERMINAL_PREFIXES):
            del os.environ[name]
    for name, value in caller_env.items():
        if not name.startswith(_TERMINAL_PREFIXES):
            os.environ[name] = value


if __name__ == "__main__":
    main()
