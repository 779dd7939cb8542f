import os
import subprocess

import click

from acp_clients.cli import open_client
from acp_server.settings import GEMINI


@click.command("login")
@click.argument("flags", nargs=-1, type=click.UNPROCESSED)
def command(flags: tuple[str, ...]) -> None:
    """Open Gemini CLI in this terminal to sign in. Exits 0 if sign-in succeeded.

    FLAGS are those of `--acp`, such as `-- --agent claude`.
    """
    with open_client(*flags) as client:
        login = client.request("_broker/agent_command")
        if login["agent"]["name"] != GEMINI:  # Its exit status is the result, as ACP specifies.
            raise SystemExit(subprocess.call(login["command"], env=os.environ | login["env"]))
        click.echo("Sign in (type /auth if Gemini does not ask), then exit with /quit.")
        subprocess.run(login["command"], check=False)
        if client.request("auth/status")["state"] != "authenticated":
            raise click.ClickException("Gemini still has no credentials.")
    click.echo("Signed in.")
