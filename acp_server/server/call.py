"""What a handler is given."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from acp_server.jsonrpc.connection import Request
from acp_server.server.broker import Broker
from acp_server.server.params import Params, parse_params
from acp_server.sessions.client import Client
from acp_server.sessions.manager import Attachment


class Call(NamedTuple):
    broker: Broker
    client: Client
    # With the original parameters, which are what is forwarded to an agent.
    request: Request

    def get_attachment(self, session_id: str) -> Attachment:
        return self.broker.manager.get_attachment(self.client, session_id)


type Route = Callable[[Call], Awaitable[Any]]


def build_route[T: Params](schema: type[T], handler: Callable[[Call, T], Awaitable[Any]]) -> Route:
    return lambda call: handler(call, parse_params(call.request.params, schema))
