"""What a v2 handler is given."""

from typing import Any, NamedTuple

from acp_server.jsonrpc.connection import Request
from acp_server.protocol.content import Json
from acp_server.server import router
from acp_server.server.broker import Broker
from acp_server.server.v2.connection import SessionView, VersionedConnection
from acp_server.sessions.client import Client


class V2Call(NamedTuple):
    broker: Broker
    client: Client
    request: Request
    connection: VersionedConnection

    @property
    def views(self) -> dict[str, SessionView]:
        assert self.connection.views is not None
        return self.connection.views

    async def dispatch_v1(self, method: str, params: Json) -> Any:
        request = Request(method, params, self.request.after_response, self.request.id)
        return await router.dispatch_request(self.broker, self.client, request)
