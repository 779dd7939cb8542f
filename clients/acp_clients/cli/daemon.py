import time
from contextlib import suppress

import click
import psutil

from acp_clients import display
from acp_clients.cli import json_option
from acp_clients.sdk.client import Client
from acp_clients.sdk.connection import connect_if_running
from acp_server import paths
from acp_server.protocol.content import Json

_STOP_TIMEOUT_SECONDS = 30


@click.group("daemon")
def command() -> None:
    """Inspect or stop the daemon. It starts on demand and exits when idle."""


@command.command("status")
@json_option
def show_status(as_json: bool) -> None:
    """Show the daemon and its Gemini processes. Exits 1 if it is not running."""
    response = request_daemon("_broker/status")
    if as_json:
        display.print_json({"running": response is not None, **(response or {})})
    elif response is None:
        click.echo("The daemon is not running.")
    else:
        uptime = display.format_age(time.time() - response["uptimeSeconds"])
        click.echo(f"Daemon {response['version']}, pid {response['pid']}, up {uptime}")
        click.echo(f"Clients: {response['clients']}   Open sessions: {response['sessions']}")
        click.echo(f"Socket: {paths.get_socket_path()}\nLog: {response['log']}")
        if rows := [
            (child["pid"], child["sessions"], "(spare)" if child.get("isSpare") else child["cwd"])
            for child in response["children"]
        ]:
            click.echo(
                "\n" + display.format_table(("GEMINI", "SESSIONS", "FOLDER"), rows, ["FOLDER"])
            )
    if response is None:
        raise SystemExit(1)


@command.command("stop")
def stop_daemon() -> None:
    """Stop the daemon and its Gemini processes. Sessions are saved."""
    response = request_daemon("_broker/stop")
    if response is None:
        click.echo("The daemon is not running.")
        return
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(response["pid"])
        while process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                raise click.ClickException(f"The daemon (pid {process.pid}) is still running.")
            time.sleep(0.01)
    click.echo(f"Stopped the daemon (pid {response['pid']}).")


def request_daemon(method: str) -> Json | None:
    """Sends `method` to the running daemon. Returns `None` if there is none; never starts one."""
    try:
        connection = connect_if_running()
    except OSError as error:
        raise click.ClickException(f"The daemon cannot be reached: {error}") from None
    if connection is None:
        return None
    with Client(connection, "gemini-broker daemon") as client:
        response: Json = client.request(method)
        return response
