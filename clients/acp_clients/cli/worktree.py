import os
import sys

import click

from acp_clients import display, worktrees
from acp_clients.cli import json_option, open_client
from acp_clients.sdk.history import find_session, list_sessions
from acp_clients.worktrees import Worktree

_id_argument = click.argument("identifier", metavar="ID")


@click.group("worktree")
def command() -> None:
    """Manage the git worktrees of --worktree. ID is a session's ID or a worktree's name."""


@command.command("create")
def create_worktree() -> None:
    """Create a worktree without a session, and print its working directory."""
    click.echo(worktrees.create_worktree(os.getcwd()).cwd)


@command.command("list")
@json_option
def list_worktrees(as_json: bool) -> None:
    """List this repository's worktrees."""
    entries = []
    with open_client() as client:
        for worktree in worktrees.list_worktrees(os.getcwd()):
            session = next(list_sessions(client, str(worktree.cwd), include_empty=True), {})
            entries.append(
                {
                    "sessionId": session.get("sessionId"),
                    "title": session.get("title"),
                    "name": worktree.name,
                    "branch": worktree.branch,
                    "path": str(worktree.root),
                    "changedFiles": worktree.list_changed_files(),
                }
            )
    if as_json:
        display.print_json(entries)
        return
    rows = [
        [
            str(entry["sessionId"] or "-")[:8],
            entry["name"],
            len(entry["changedFiles"] or ()),
            entry["title"],
        ]
        for entry in entries
    ]
    click.echo(display.format_table(["ID", "NAME", "FILES", "TITLE"], rows, ["TITLE"]))


@command.command("diff")
@_id_argument
@json_option
def print_diff(identifier: str, as_json: bool) -> None:
    """Print the changes that have not been applied, as a patch."""
    worktree = _find_worktree(identifier)
    if as_json:
        entries = []
        for path, *contents in worktree.read_file_versions():
            old, new = (
                None if b"\0" in data else data.decode(errors="replace") for data in contents
            )
            entries.append({"path": str(worktree.root / path), "oldText": old, "newText": new})
        display.print_json(entries)
        return
    diff = worktree.read_diff()
    click.echo(
        display.sanitize_text(diff.decode(errors="replace")) if sys.stdout.isatty() else diff,
        nl=False,
    )


@command.command("apply")
@_id_argument
@json_option
def apply_changes(identifier: str, as_json: bool) -> None:
    """Merge the changes into the project's work tree. A conflict changes nothing."""
    paths = _find_worktree(identifier).apply_changes()
    if as_json:
        display.print_json(paths)
        return
    click.echo(display.sanitize_text("\n".join(paths)) or "There is nothing to apply.")


@command.command("remove")
@_id_argument
@click.option("--force", is_flag=True, help="Remove it even if it is in use or has unapplied work.")
def remove_worktree(identifier: str, force: bool) -> None:
    """Delete the worktree and its branch. The session is kept."""
    worktree = _find_worktree(identifier)
    if not force:
        with open_client() as client:
            sessions = list(list_sessions(client, str(worktree.cwd), include_empty=True))
        if any(session["_meta"]["broker"]["live"] for session in sessions):
            raise click.ClickException(
                f"A session is open in {worktree.name}. Close it, or pass --force."
            )
        if worktree.has_unapplied_changes():
            raise click.ClickException(
                f"{worktree.name} has unapplied changes. Apply them, or pass --force."
            )
    worktree.remove()
    click.echo(f"Removed {worktree.name}.")


def _find_worktree(identifier: str) -> Worktree:
    if not identifier:
        raise click.UsageError("ID is empty.")
    if identifier.startswith(worktrees.NAME_PREFIX):
        for worktree in worktrees.list_worktrees(os.getcwd()):
            if worktree.name == identifier:
                return worktree
    else:
        with open_client() as client:
            if found := worktrees.find_worktree(find_session(client, identifier)["cwd"]):
                return found
    raise click.ClickException(f"There is no worktree for {identifier}. See `worktree list`.")
