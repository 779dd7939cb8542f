"""Runs the gateway's HTTP server with a private in-process broker."""

import logging
import os
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn

from acp_clients.gateway import request_log
from acp_clients.gateway.auth import AuthMiddleware
from acp_clients.gateway.backend import GeminiBackend
from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.isolation import isolate_process
from acp_clients.gateway.routes import Routes
from acp_clients.gateway.transport import MAX_BODY_BYTES
from acp_clients.sdk.async_client import AsyncClient, open_async_client
from acp_server import paths, settings
from acp_server.hello import NO_DAEMON
from acp_server.jsonrpc.errors import RpcError
from acp_server.redaction import Redactor

# Longer than clients keep an idle connection. Otherwise a request can meet a closing one.
_KEEPALIVE_TIMEOUT_SECONDS = 300
_SHUTDOWN_TIMEOUT_SECONDS = 5


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, client: AsyncClient) -> None:
        super().__init__(config)
        self._client = client

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Requests shutdown. uvicorn's handler re-raises the signal before the broker cleans up."""
        self.should_exit = True

    async def on_tick(self, counter: int) -> bool:
        """Returns whether to shut down, which includes that the broker has disconnected."""
        return await super().on_tick(counter) or self._client.closed.is_set()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._client.close()  # Running requests fail with an error.
        await super().shutdown(sockets)


async def run_gateway(
    server_socket: socket.socket, token: str, max_requests: int, on_ready: Callable[[str], None]
) -> None:
    """Serves until a signal arrives. Raises first if Gemini or its credentials are missing."""
    port = server_socket.getsockname()[1]
    broker_settings, _ = settings.load_settings(os.environ)
    isolate_process()
    request_log.log.setLevel(logging.INFO)
    request_log.log.addHandler(logging.StreamHandler())
    async with open_async_client("gateway", [NO_DAEMON, f"--agent={settings.GEMINI}"]) as client:
        backend = GeminiBackend(client, broker_settings, Redactor(os.environ), max_requests)
        try:
            await backend.list_models()
        except ApiError as error:
            raise RpcError(error.message) from None
        app = AuthMiddleware(Routes(backend).create_app(), port, token)
        config = uvicorn.Config(
            request_log.RequestLogMiddleware(app),
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            ws="websockets-sansio",
            ws_max_size=MAX_BODY_BYTES,
            timeout_keep_alive=_KEEPALIVE_TIMEOUT_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        on_ready(f"http://127.0.0.1:{port}/v1")
        server = _Server(config, client)
        await server.serve([server_socket])
        if not server.should_exit:
            raise RpcError(f"The gateway's broker has stopped. See {paths.get_log_file()}.")
