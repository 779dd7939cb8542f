import os
import sys
import time

import click

from acp_clients import display
from acp_clients.cli import json_option
from acp_server.identity import live
from acp_server.jsonrpc.codec import encode
from acp_server.protocol.content import Json
from acp_server.storage.session_locks import get_default_store_path, read_locks

_HEADERS = ("TOOL", "SESSION", "PID", "STATE", "AGE", "MODEL", "CLIENTS", "PANE", "FOLDER", "TITLE")
_STATE_LABELS = {"waiting": "waiting for permission"}
_POLL_INTERVAL_SECONDS = 0.5


@click.command("ps")
@json_option
@click.option("--pid", type=int, help="Only sessions of this process, or of its descendants.")
@click.option("--session", "session_id", metavar="ID", help="Only sessions with this ID prefix.")
@click.option(
    "--watch", is_flag=True, help="Refresh continuously. With --json, print a line per change."
)
def command(as_json: bool, pid: int | None, session_id: str | None, watch: bool) -> None:
    """Show which process is running which conversation.

    It starts no daemon and no agent. With --pid or --session, it exits 1 if nothing matches.
    """
    reader = live.LiveSessionReader(os.environ)

    def read_matching_entries() -> list[Json]:
        return [
            entry
            for entry in reader.list_entries(read_locks(get_default_store_path()))
            if entry["session_id"].startswith(session_id or "")
            and (pid is None or live.belongs_to(entry, pid))
        ]

    previous_text = None
    while watch:
        text = (
            encode(read_matching_entries()).decode()
            if as_json
            else _format_entries(read_matching_entries())
        )
        if text != previous_text:
            if sys.stdout.isatty() and not as_json:
                click.clear()
            click.echo(previous_text := text)
        time.sleep(_POLL_INTERVAL_SECONDS)
    entries = read_matching_entries()
    has_no_match = not entries and (pid is not None or session_id is not None)
    if as_json:
        display.print_json(entries)
    elif has_no_match:
        click.echo("No live session matches.", err=True)
    else:
        click.echo(_format_entries(entries))
    if has_no_match:
        raise SystemExit(1)


def _format_entries(entries: list[Json]) -> str:
    rows = [
        (
            entry["tool"],
            entry["session_id"][:8],
            entry["pid"],
            _STATE_LABELS.get(entry["state"], entry["state"]),
            display.format_age(entry["started_at"]),
            entry["model"],
            ", ".join(client["name"] or "editor" for client in entry["clients"]) or None,
            entry["pane"] and f"{entry['pane'].get('multiplexer')} {entry['pane'].get('id')}",
            display.abbreviate_path(entry["work_dir"]),
            entry["title"],
        )
        for entry in entries
    ]
    return (
        display.format_table(_HEADERS, rows, ["CLIENTS", "FOLDER", "TITLE"])
        if rows
        else "No live sessions."
    )
