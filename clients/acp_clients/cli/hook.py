import os

import click

from acp_clients.cli import hook_installer, open_client
from acp_server.settings import GEMINI


@click.group("hook")
def command() -> None:
    """Manage the hook that lists terminal Gemini sessions in `ps`."""


@command.command("install")
def install_hook() -> None:
    """Install the hook as a Gemini extension. settings.json is not modified."""
    with open_client(f"--agent={GEMINI}") as client:
        gemini_command = client.request("_broker/agent_command")["command"]
    directory = hook_installer.install_extension(os.environ, gemini_command)
    click.echo(f"Installed {directory}. It applies from Gemini's next start.")


@command.command("remove")
def remove_hook() -> None:
    """Remove the hook's Gemini extension."""
    directory = hook_installer.remove_extension(os.environ)
    click.echo(f"Removed {directory}." if directory else "The hook is not installed.")
