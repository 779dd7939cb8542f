import itertools
import os
import re
import time
from collections.abc import Iterator
from datetime import datetime

import click

from acp_clients import display
from acp_clients.cli import json_option, no_daemon_option, open_client, session_undo
from acp_clients.cli.markdown import format_markdown
from acp_clients.sdk.client import Client
from acp_clients.sdk.history import delete_session, list_sessions, read_history, resolve_session_id
from acp_server.jsonrpc.codec import encode
from acp_server.jsonrpc.errors import RpcError
from acp_server.protocol.content import Json, format_count

_UNIT_SECONDS = {"h": 3600, "d": 86400, "w": 7 * 86400}

_directory_option = click.option(
    "-C", "--cwd", type=click.Path(file_okay=False), help="Only the sessions of this directory."
)


@click.group("sessions")
def command() -> None:
    """List, show, rewind and delete stored sessions. Any unique prefix works as an ID."""


command.add_command(session_undo.print_diff)
command.add_command(session_undo.rewind_session)


@command.command("list")
@click.argument("search_terms", metavar="[WORDS]...", nargs=-1)
@_directory_option
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(0),
    default=50,
    show_default=True,
    help="Maximum number of sessions; 0 for all.",
)
@click.option("--empty", is_flag=True, help="Include sessions that never had a prompt.")
@json_option
@no_daemon_option
def print_sessions(
    search_terms: tuple[str, ...], cwd: str | None, limit: int, empty: bool, as_json: bool
) -> None:
    """List sessions, newest first. WORDS are searched for in titles and messages."""
    with open_client() as client:
        matches = list_sessions(
            client,
            cwd and os.path.abspath(cwd),
            " ".join(search_terms),
            include_empty=empty,
            include_worktrees=True,
        )
        sessions = list(itertools.islice(matches, limit + 1 if limit else None))
    if limit and len(sessions) > limit:
        sessions.pop()
        click.echo(f"Showing the newest {limit}. Use --limit 0 for all.", err=True)
    if as_json:
        display.print_json(sessions)
    else:
        click.echo(_format_sessions(sessions) if sessions else "No sessions.")


@command.command("show")
@click.argument("session_id", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, one event each.")
@no_daemon_option
def show_session(session_id: str, as_json: bool) -> None:
    """Print a session as Markdown."""
    with open_client() as client:
        info, events = read_history(client, resolve_session_id(client, session_id))
    if as_json:
        for sequence_number, event in enumerate(events, 1):
            click.echo(
                encode({"sessionId": info["sessionId"], "seq": sequence_number, "update": event})
            )
    else:
        click.echo(display.sanitize_text(format_markdown(info, events)))


@command.command("delete")
@click.argument("session_ids", metavar="ID...", nargs=-1, required=True)
@json_option
@no_daemon_option
def delete_sessions(session_ids: tuple[str, ...], as_json: bool) -> None:
    """Delete sessions, with Gemini's own files for them."""
    with open_client() as client:
        _report_deletions(
            list(
                _delete_sessions(
                    client, [resolve_session_id(client, id_prefix) for id_prefix in session_ids]
                )
            ),
            as_json,
        )


def _parse_age(ctx: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if match := re.fullmatch(r"(\d+)\s*([hdw])", text.strip().lower()):
        return int(match[1]) * _UNIT_SECONDS[match[2]]
    raise click.BadParameter("give a number and a unit, such as 12h, 30d or 8w.")


@command.command("prune")
@click.option("--older-than", metavar="AGE", callback=_parse_age, help="Such as 12h, 30d or 8w.")
@_directory_option
@click.option("--dry-run", is_flag=True, help="List the sessions without deleting them.")
@json_option
@no_daemon_option
def prune_sessions(older_than: int | None, cwd: str | None, dry_run: bool, as_json: bool) -> None:
    """Delete sessions unused for AGE, or with no AGE those that never had a prompt.

    Live sessions are skipped.
    """

    def is_prunable(session: Json) -> bool:
        metadata = session["_meta"]["broker"]
        if metadata["live"]:
            return False
        if older_than is None:
            return not metadata["prompts"] and "title" not in session
        return _get_updated_at(session) < time.time() - older_than

    with open_client() as client:
        prunable = list(
            filter(
                is_prunable, list_sessions(client, cwd and os.path.abspath(cwd), include_empty=True)
            )
        )
        if not dry_run:
            _report_deletions(
                list(_delete_sessions(client, [session["sessionId"] for session in prunable])),
                as_json,
            )
        elif as_json:
            display.print_json(prunable)
        else:
            click.echo(_format_sessions(prunable) if prunable else "Nothing to delete.")


def _delete_sessions(client: Client, session_ids: list[str]) -> Iterator[Json]:
    for session_id in session_ids:
        try:
            delete_session(client, session_id)
            yield {"sessionId": session_id, "deleted": True}
        except RpcError as error:
            yield {"sessionId": session_id, "deleted": False, "error": error.message}


def _report_deletions(results: list[Json], as_json: bool) -> None:
    failures = [result for result in results if not result["deleted"]]
    if as_json:
        display.print_json(results)
    else:
        count = len(results) - len(failures)
        click.echo(f"Deleted {format_count(count, 'session')}.")
    if failures:
        raise RpcError(
            "\n".join(f"{failure['sessionId']}: {failure['error']}" for failure in failures)
        )


def _get_updated_at(session: Json) -> float:
    return datetime.fromisoformat(session["updatedAt"]).timestamp()


def _format_sessions(sessions: list[Json]) -> str:
    rows = [
        (
            session["sessionId"][:8],
            session["_meta"]["broker"]["agent"]["name"],
            "live"
            if session["_meta"]["broker"]["live"]
            else f"{display.format_age(_get_updated_at(session))} ago",
            session["_meta"]["broker"]["prompts"],
            display.abbreviate_path(session["cwd"]),
            session.get("title"),
        )
        for session in sessions
    ]
    return display.format_table(
        ("ID", "AGENT", "USED", "TURNS", "FOLDER", "TITLE"), rows, ["FOLDER", "TITLE"]
    )
