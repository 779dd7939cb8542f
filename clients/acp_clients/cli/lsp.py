import click

from acp_clients.cli import get_broker_args, no_daemon_option
lazy from acp_clients.lsp.server import create_server


@click.command("lsp")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # Many editors add it.
@no_daemon_option
def command() -> None:
    """Serve Gemini as code actions, for editors without ACP."""
    create_server(get_broker_args()).start_io()
