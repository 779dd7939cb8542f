import click

from acp_clients.demo.scenario import run_demo
from acp_clients.sdk.client import Client
from acp_clients.sdk.connection import connect
from acp_server.hello import NO_DAEMON


@click.command("demo")
def command() -> None:
    """Run a whole session on the real Gemini CLI with a scripted model. Needs no credentials."""
    with Client(connect([NO_DAEMON]), "gemini-broker demo") as client:
        gemini = client.request("_broker/agent_command")["command"][-1]
    run_demo(gemini)
