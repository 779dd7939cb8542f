"""`initialize`, and signing in."""

from contextlib import suppress

from acp_server import __version__
from acp_server.client_context import Unattended
from acp_server.concurrency import start_supervised
from acp_server.errors import BrokerError
from acp_server.jsonrpc.errors import MethodNotFoundError
from acp_server.protocol.content import PROTOCOL_VERSION, Json, get_nested
from acp_server.server.call import Call
from acp_server.server.params import AuthenticateParams, InitializeParams, Params
from acp_server.sessions.elicitation import (
    COMPLETION_METHOD,
    ELICITATION_METHOD,
    build_cancelled_elicitation,
    request_elicitation,
)

# What the core implements by itself, for any agent.
_SESSION_CAPABILITIES: Json = {"list": {}, "close": {}, "delete": {}, "title": {}, "options": {}}
_EXTENSIONS = (
    "models",
    "live",
    "identity",
    "lingerSeconds",
    "turns",
    "history",
    "search",
    "unattended",
    "tools",
    "changes",
    "rewind",
    "agents",
)
_MAX_CLIENT_NAME_LENGTH = 100
# A command such as `sessions list` ignores the response, so no agent is started to describe it.
_COMMAND_NAME_PREFIX = "gemini-broker "


async def initialize(call: Call, params: InitializeParams) -> Json:
    client, context = call.client, call.client.context
    context.capabilities = params.client_capabilities or {}
    limits = params.extension.unattended if params.extension else None
    context.unattended = (
        Unattended(
            limits.level,
            limits.backend,
            limits.enabled_tools,
            limits.disabled_tools or (),
            limits.allow_rules or (),
        )
        if limits
        else None
    )
    name = get_nested(call.request.params, "clientInfo", "name")
    client.name = name[:_MAX_CLIENT_NAME_LENGTH] if isinstance(name, str) else None
    # Set before the first `await`, since a client may send requests without waiting for this one.
    client.is_initialized = True
    description: Json = {"agentCapabilities": {"sessionCapabilities": {}}, "authMethods": []}
    if not (client.name or "").startswith(_COMMAND_NAME_PREFIX):
        description = await client.agent.describe_capabilities(context)
    capabilities = description["agentCapabilities"]
    meta = {"broker": dict.fromkeys(_EXTENSIONS, True)}
    client.agent_capabilities = {
        **capabilities,
        "sessionCapabilities": _SESSION_CAPABILITIES | capabilities["sessionCapabilities"],
        "_meta": {**(capabilities.get("_meta") or {}), **meta},
    }
    return {
        **description,
        "protocolVersion": PROTOCOL_VERSION,
        "agentInfo": {"name": "gemini-broker", "title": "Gemini Broker", "version": __version__},
        "agentCapabilities": client.agent_capabilities,
        "_meta": {**(description.get("_meta") or {}), **meta},
    }


async def authenticate(call: Call, params: AuthenticateParams) -> Json:
    await call.client.agent.authenticate(
        call.client.context, call.request.params, _SignInListener(call)
    )
    _schedule_status_update(call)
    return {}


async def get_auth_status(call: Call, params: Params) -> Json:
    return await call.client.agent.get_auth_status(call.client.context)


async def log_out(call: Call, params: Params) -> Json:
    await call.client.agent.log_out(call.client.context)
    _schedule_status_update(call)
    return {}


async def get_login_command(call: Call, params: Params) -> Json:
    agent, context = call.client.agent, call.client.context
    return {
        "command": await agent.get_login_command(context),
        "env": await agent.get_login_env(context),
        "agent": agent.describe(),
    }


async def configure_provider(call: Call, params: Params) -> Json:
    request = call.request
    await call.client.agent.add_setup_request(call.client.context, request.method, request.params)
    return {}


class _SignInListener:
    """Passes the elicitations of an agent's `authenticate` to the client that sent it."""

    def __init__(self, call: Call) -> None:
        self._client = call.client
        self._request_id = call.request.id

    async def on_agent_request(self, method: str, params: Json) -> Json:
        if method != ELICITATION_METHOD:
            raise MethodNotFoundError(method)
        if not self._client.context.has_capability("elicitation", str(params.get("mode"))):
            return build_cancelled_elicitation()
        params = {**params, "requestId": self._request_id}
        return await request_elicitation(params, self._client) or build_cancelled_elicitation()

    def on_agent_notification(self, method: str, params: Json) -> None:
        if method == COMPLETION_METHOD and self._client.context.has_capability(
            "elicitation", "url"
        ):
            self._client.connection.send_notification(method, params)


def _schedule_status_update(call: Call) -> None:
    """Sends `auth/status_update` after the response, if the agent reports a status."""

    async def send_status() -> None:
        with suppress(BrokerError):
            status = await call.client.agent.get_auth_status(call.client.context)
            if call.client.context.sign_in == sign_in:  # Otherwise a newer update follows.
                call.client.connection.send_notification("auth/status_update", status)

    sign_in = call.client.context.sign_in
    if get_nested(call.client.agent_capabilities, "auth", "status") is not None:
        call.request.after_response.append(
            lambda: start_supervised(call.broker.services.tasks, send_status)
        )
