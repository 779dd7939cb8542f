"""`sessions diff` and `sessions rewind`."""

import sys

import click

from acp_clients import display
from acp_clients.cli import json_option, no_daemon_option, open_client
from acp_clients.sdk.history import find_session, resolve_session_id
from acp_server.protocol.content import Json, format_count, omit_none
from acp_server.protocol.file_diffs import format_unified_diff


@click.command("diff")
@click.argument("session_id", metavar="ID")
@click.option("--turn", type=click.IntRange(1), metavar="N", help="Only turn N, counted from 1.")
@json_option
@no_daemon_option
def print_diff(session_id: str, turn: int | None, as_json: bool) -> None:
    """Print a session's file changes as a unified diff."""
    with open_client() as client:
        session = find_session(client, resolve_session_id(client, session_id))
        params = omit_none(sessionId=session["sessionId"], turnIndex=turn and turn - 1)
        changes = client.request("_broker/changes", params)
    if as_json:
        display.print_json(changes)
        return
    diff = format_unified_diff(changes["files"], session["cwd"])
    # A patch for another program must keep its control characters.
    click.echo(display.sanitize_text(diff) if sys.stdout.isatty() else diff, nl=False, color=True)
    _print_warnings(changes)


@click.command("rewind")
@click.argument("session_id", metavar="ID")
@click.option(
    "--turns",
    "turn_count",
    type=click.IntRange(1),
    required=True,
    metavar="N",
    help="The number of turns to remove.",
)
@click.option("--keep-files", is_flag=True, help="Leave the files as they are.")
@json_option
@no_daemon_option
def rewind_session(session_id: str, turn_count: int, keep_files: bool, as_json: bool) -> None:
    """Remove the last N turns and revert their file changes. A fork keeps the turns."""
    with open_client() as client:
        info = find_session(client, resolve_session_id(client, session_id))
        session = client.open_session("resume", info["cwd"], info["sessionId"])
        scope = "conversation" if keep_files else "both"
        params = {"sessionId": session.id, "turnCount": turn_count, "scope": scope}
        result = client.request("_broker/rewind", params)
        session.close()
    if as_json:
        display.print_json(result)
        return
    for path in result["paths"]:
        click.echo(f"Reverted {display.sanitize_text(path)}")
    click.echo(f"Removed {format_count(turn_count, 'turn')}.")
    click.echo(f"The session {result['forkId'][:8]} keeps what was removed.")
    _print_warnings(result)


def _print_warnings(result: Json) -> None:
    for warning in result["warnings"]:
        click.echo(display.sanitize_text(warning), err=True)
