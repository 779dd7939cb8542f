import click

from acp_clients import display
from acp_clients.cli import json_option, no_daemon_option, open_client
from acp_server.protocol.content import Json, get_nested


@click.command("models")
@json_option
@click.option("--refresh", is_flag=True, help="Ignore the cache and query Gemini.")
@no_daemon_option
def command(as_json: bool, refresh: bool) -> None:
    """List the available models."""
    with open_client() as client:
        response = client.request("_broker/models", {"refresh": refresh})
    if response["stale"]:
        age, cause = (
            display.format_age(response["fetchedAt"]),
            display.sanitize_text(response["error"]),
        )
        click.echo(f"This list is stale ({age} old). {cause}", err=True)
    if as_json:
        display.print_json([{**model, "stale": response["stale"]} for model in response["models"]])
        return
    rows = [
        (
            model["id"],
            _format_limit(model, "inputTokens"),
            _format_limit(model, "outputTokens"),
            model["description"],
        )
        for model in response["models"]
    ]
    click.echo(
        display.format_table(("ID", "INPUT", "OUTPUT", "DESCRIPTION"), rows, shrink=["DESCRIPTION"])
    )


def _format_limit(model: Json, name: str) -> str | None:
    tokens = get_nested(model, "contextLimits", name)
    return f"{tokens:,}" if tokens else None
