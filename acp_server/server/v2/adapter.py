"""Negotiates the protocol version, and routes a client's messages accordingly."""

from typing import Annotated, Any

from msgspec import Meta

from acp_server.concurrency import start_supervised
from acp_server.jsonrpc.connection import Request
from acp_server.jsonrpc.errors import INVALID_REQUEST, MethodNotFoundError, RpcError
from acp_server.protocol.content import Json, omit_none
from acp_server.protocol.v2 import handshake
from acp_server.server import router
from acp_server.server.broker import Broker
from acp_server.server.params import Params, parse_params
from acp_server.server.v2 import prompts, sessions
from acp_server.server.v2.call import V2Call
from acp_server.server.v2.connection import VersionedConnection
from acp_server.sessions.client import Client

_UNSUPPORTED_VERSION = -32022
_ROUTES = {
    "session/new": sessions.create_session,
    "session/resume": sessions.resume_session,
    "session/fork": sessions.fork_session,
    "session/close": sessions.close_session,
    "session/rewind": sessions.rewind_session,
    "session/options": sessions.describe_options,
    "session/set_config_option": sessions.set_config_option,
    "session/prompt": prompts.submit_prompt,
}
# The methods whose parameters and response are the same in v1, with their name there.
_V1_METHODS = {
    "auth/login": "authenticate",
    "auth/logout": "logout",
    "auth/status": "auth/status",
    "session/list": "session/list",
    "session/delete": "session/delete",
    "session/set_title": "session/set_title",
    # Only the bridge marks a call as cancellable.
    "tool_call/cancel": "_gemini/cancel_tool_call",
}


class _VersionParams(Params):
    protocol_version: Annotated[int, Meta(ge=0, le=65535)]


class _Implementation(Params):
    name: str
    version: str


class _InitializeParams(Params):
    info: _Implementation
    capabilities: dict[str, Any] | None = None


class VersionAdapter:
    def __init__(self, broker: Broker, client: Client, connection: VersionedConnection) -> None:
        self._broker = broker
        self._client = client
        self._connection = connection
        self._is_version_fixed = False
        self._is_initializing_v2 = False

    async def dispatch_request(self, request: Request) -> Any:
        if self._is_initializing_v2:
            raise RpcError("Invalid request: initialize has not completed.", INVALID_REQUEST)
        if request.method == "initialize":
            return await self._initialize(request)
        self._is_version_fixed = self._client.is_initialized
        if self._connection.views is None or request.method.startswith("_"):
            return await router.dispatch_request(self._broker, self._client, request)
        call = self._build_call(request)
        if route := _ROUTES.get(request.method):
            return await route(call)
        if method := _V1_METHODS.get(request.method):
            return await call.dispatch_v1(method, request.params)
        raise MethodNotFoundError(request.method)

    def dispatch_notification(self, method: str, params: Json) -> None:
        async def dispatch() -> None:
            router.dispatch_notification(self._broker, self._client, method, params)

        if self._connection.views is None:
            router.dispatch_notification(self._broker, self._client, method, params)
        else:  # A v2 prompt runs in a task of this group, which a cancel must not overtake.
            start_supervised(self._broker.services.tasks, dispatch)

    async def _initialize(self, request: Request) -> Any:
        version = parse_params(request.params, _VersionParams).protocol_version
        if version == 0:
            data = {"requested": version, "supported": [1, handshake.PROTOCOL_VERSION]}
            raise RpcError("Unsupported protocol version 0.", _UNSUPPORTED_VERSION, data)
        is_v2 = version >= handshake.PROTOCOL_VERSION
        if self._is_version_fixed and (is_v2 or self._connection.views is not None):
            message = "Invalid request: initialize cannot be repeated after another request."
            raise RpcError(message, INVALID_REQUEST)
        if not is_v2:
            self._connection.views = None
            return await router.dispatch_request(self._broker, self._client, request)
        if version == handshake.PROTOCOL_VERSION:  # A later version may have other parameters.
            parse_params(request.params, _InitializeParams)
        params = handshake.convert_request(request.params)
        self._is_initializing_v2 = True
        try:
            response = await self._build_call(request).dispatch_v1("initialize", params)
        finally:
            self._is_initializing_v2 = False
        self._connection.views = {}
        rewind: Json | None = {} if handshake.supports_rewind(request.params) else None
        self._connection.cursor_capabilities = omit_none(fork={}, rewind=rewind)
        return handshake.convert_response(response)

    def _build_call(self, request: Request) -> V2Call:
        return V2Call(self._broker, self._client, request, self._connection)
