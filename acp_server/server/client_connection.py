"""Serves one client, from its hello line until it disconnects."""

from contextlib import suppress
from typing import Any

import anyio.to_thread
from anyio.abc import ByteStream

from acp_server.client_context import ClientContext
from acp_server.errors import BrokerError
from acp_server.jsonrpc.connection import Handler, Request
from acp_server.jsonrpc.tracing import create_tracer
from acp_server.protocol.content import Json
from acp_server.server.broker import Broker
from acp_server.server.v2.adapter import VersionAdapter
from acp_server.server.v2.connection import VersionedConnection
from acp_server.sessions.client import Client


async def serve_client(broker: Broker, stream: ByteStream, context: ClientContext) -> None:
    client = _ClientHandler(broker, stream, context).client
    broker.clients.add(client)
    broker.membership_changed.notify()
    try:
        if context.is_editor and (
            launch := await anyio.to_thread.run_sync(client.agent.predict_launch, context)
        ):
            with suppress(BrokerError):  # The request that needs the agent reports it.
                broker.services.pool.prestart(launch, context.settings)
        await client.connection.run()
    finally:
        broker.clients.remove(client)
        broker.membership_changed.notify()


class _ClientHandler(Handler):
    def __init__(self, broker: Broker, stream: ByteStream, context: ClientContext) -> None:
        settings = context.settings
        connection = VersionedConnection(
            stream,
            self,
            max_backlog_bytes=int(settings.max_backlog_mb * 2**20),
            tracer=create_tracer(f"client {context.pid}", context.env) if settings.trace else None,
        )
        context.report_progress = lambda message: connection.send_notification(
            "_broker/progress", {"message": message}
        )
        self.client = Client(connection, context, broker.services.agents.get_default(context))
        self._broker = broker
        self._adapter = VersionAdapter(broker, self.client, connection)

    async def on_request(self, request: Request) -> Any:
        return await self._adapter.dispatch_request(request)

    def on_notification(self, method: str, params: Json) -> None:
        self._adapter.dispatch_notification(method, params)

    def on_eof(self) -> None:
        self.client.is_connected = False
        self._broker.manager.detach_client(self.client)
