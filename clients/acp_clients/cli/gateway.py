import importlib.util
import os
import secrets
import socket

import click
lazy import anyio

lazy from acp_clients.gateway.conversation_pool import PoolLimits
lazy from acp_clients.gateway.server import run_gateway

_TOKEN_VARIABLE = "GEMINI_BROKER_GATEWAY_TOKEN"
_DEFAULT_PORT = 8741
# Gemini's tool call timeout is 600 s.
_MAX_IDLE_SECONDS = 570


@click.command("gateway")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=_DEFAULT_PORT,
    show_default=True,
    help="The TCP port; 0 selects a free one.",
)
@click.option(
    "--max-requests",
    type=click.IntRange(1, 32),
    default=16,
    show_default=True,
    help="Maximum number of concurrent requests.",
)
@click.option(
    "--idle-seconds",
    type=click.FloatRange(0, _MAX_IDLE_SECONDS),
    default=_MAX_IDLE_SECONDS,
    show_default=True,
    help="Idle timeout of a conversation's session.",
)
def command(port: int, max_requests: int, idle_seconds: float) -> None:
    """Serve Gemini as an OpenAI-style API on 127.0.0.1."""
    if not all(map(importlib.util.find_spec, ("starlette", "uvicorn", "websockets"))):
        raise click.ClickException('The gateway is an extra. Install the broker as ".[gateway]".')
    configured_token = os.environ.get(_TOKEN_VARIABLE, "").strip()
    token = configured_token or secrets.token_urlsafe(32)
    try:
        server_socket = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise click.ClickException(f"Cannot use port {port}: {error.strerror}") from None

    def print_address(url: str) -> None:
        click.echo(f"Listening on {url}")
        if not configured_token:
            click.echo(f"export {_TOKEN_VARIABLE}={token}")

    anyio.run(
        run_gateway, server_socket, token, PoolLimits(max_requests, idle_seconds), print_address
    )
