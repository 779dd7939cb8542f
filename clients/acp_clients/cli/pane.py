import os

import click

from acp_clients import display
from acp_clients.cli import json_option, open_client
from acp_clients.cli.session_options import (
    SessionCommand,
    SessionOptions,
    mode_option,
    model_option,
)
from acp_clients.panes import backends
from acp_clients.panes.backends import SessionState
from acp_clients.panes.pane import Pane, find_pane, list_panes
from acp_clients.sdk.history import find_session
from acp_clients.sdk.messages import build_directory_params
from acp_server.protocol.content import omit_none

_id_argument = click.argument("session_id", metavar="ID")


@click.group("pane")
def command() -> None:
    """Run a task that outlives the editor, in a zellij or tmux session of its own."""


@command.command("spawn", cls=SessionCommand)
@click.argument("prompt", required=False)
@click.option(
    "--backend",
    "backend_name",
    type=click.Choice(["zellij", "tmux"]),
    help="Default: tmux inside tmux, else zellij.",
)
@click.option("--resume", metavar="ID", help="Continue this session.")
@model_option
@mode_option
@json_option
def spawn_pane(
    prompt: str | None,
    backend_name: str | None,
    resume: str | None,
    model: str | None,
    mode: str | None,
    session_options: SessionOptions,
    as_json: bool,
) -> None:
    """Start `chat` in a pane, and print its session's ID."""
    if prompt is not None and resume is not None:
        raise click.UsageError("Give a PROMPT or --resume, not both.")
    backend = next(
        (
            candidate
            for candidate in backends.get_installed_backends()
            if backend_name in (None, candidate.name)
        ),
        None,
    )
    if backend is None:
        raise click.ClickException(f"{backend_name or 'zellij or tmux'} must be on PATH.")
    backend.validate_name(Pane("0" * 8).name)
    broker_args = session_options.get_broker_args()
    directories = session_options.additional_directories
    with (
        session_options.enter_directory(is_resuming=resume is not None),
        open_client(*broker_args) as client,
    ):
        session = (
            client.open_session("new", os.getcwd(), None, build_directory_params(directories)).info
            if resume is None
            else find_session(client, resume)
        )
        pane = Pane(session["sessionId"])
        chat_options = {
            "broker_args": broker_args,
            "session_id": pane.session_id,
            "first_prompt": prompt,
            "config_values": omit_none(model=model, mode=mode),
            "additional_directories": directories,
        }
        pane.spawn(backend, session["cwd"], chat_options)
    if as_json:
        display.print_json(pane.get_status())
    else:
        click.echo(pane.session_id)


@command.command("attach")
@_id_argument
def attach_pane(session_id: str) -> None:
    """Show the pane in this terminal."""
    pane = find_pane(session_id)
    backend, state = pane.find_backend()
    if backend is None or state is not SessionState.RUNNING:
        raise click.ClickException(
            f"There is no such pane. Try `pane spawn --resume {session_id}`."
        )
    os.execvp(backend.name, backend.get_attach_command(pane.name))


@command.command("probe")
@_id_argument
@json_option
def probe_pane(session_id: str, as_json: bool) -> None:
    """Print `alive`, or the reason why the pane is not alive and exit 1."""
    pane_status = find_pane(session_id).get_status()
    if as_json:
        display.print_json(pane_status)
    elif pane_status["reason"] == "exited":
        click.echo(f"exited with status {pane_status['exit_status']}")
    else:
        click.echo((pane_status["reason"] or "alive").replace("_", " "))
    raise SystemExit(0 if pane_status["alive"] else 1)


@command.command("close")
@_id_argument
def close_pane(session_id: str) -> None:
    """Close the pane and its multiplexer session. The Gemini session is saved."""
    click.echo("Closed." if find_pane(session_id).close() else "There is no such pane.")


@command.command("list")
@json_option
def print_panes(as_json: bool) -> None:
    """List the panes, and whether each is idle, working or waiting for an answer."""
    statuses = [pane.get_status() for pane in list_panes()]
    if as_json:
        display.print_json(statuses)
        return
    rows = [
        [status["session_id"][:8], status["backend"], status["reason"] or status["state"]]
        for status in statuses
    ]
    click.echo(display.format_table(["ID", "BACKEND", "STATE"], rows))


@command.command("wait")
@_id_argument
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    help="Exit 1 after this time. Default: no limit.",
)
def wait_for_pane(session_id: str, timeout: float | None) -> None:
    """Exit 0 when the pane's running and queued turns have ended."""
    find_pane(session_id).wait_until_idle(timeout)
