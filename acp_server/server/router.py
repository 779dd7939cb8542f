"""The table of methods, each with the type of its parameters and its handler."""

from contextlib import suppress
from typing import Any

from acp_server.concurrency import start_supervised
from acp_server.errors import BrokerError
from acp_server.jsonrpc.connection import Request
from acp_server.jsonrpc.errors import INVALID_REQUEST, MethodNotFoundError, RpcError
from acp_server.protocol.content import Json
from acp_server.server import params
from acp_server.server.broker import Broker
from acp_server.server.call import Call, build_route
from acp_server.server.handlers import (
    changes,
    extensions,
    forwarding,
    handshake,
    history,
    lifecycle,
    options,
    turns,
)
from acp_server.server.params import AnySessionParams, Params, SessionParams, parse_params
from acp_server.sessions.client import Client

ROUTES = {
    "initialize": build_route(params.InitializeParams, handshake.initialize),
    "authenticate": build_route(params.AuthenticateParams, handshake.authenticate),
    "auth/status": build_route(Params, handshake.get_auth_status),
    "logout": build_route(Params, handshake.log_out),
    "providers/set": build_route(Params, handshake.configure_provider),
    "providers/disable": build_route(Params, handshake.configure_provider),
    "session/new": build_route(params.OpenParams, lifecycle.create_session),
    "session/load": build_route(params.ReopenParams, lifecycle.load_session),
    "session/resume": build_route(params.ReopenParams, lifecycle.resume_session),
    "session/fork": build_route(params.ForkParams, lifecycle.fork_session),
    "session/close": build_route(params.AnySessionParams, lifecycle.close_session),
    "session/options": build_route(params.OptionsParams, options.describe_options),
    "session/prompt": build_route(params.PromptParams, turns.run_prompt),
    "session/set_model": build_route(params.SetModelParams, turns.set_model),
    "session/set_mode": build_route(params.SetModeParams, turns.set_mode),
    "session/set_config_option": build_route(params.SetConfigOptionParams, turns.set_config_option),
    "session/list": build_route(params.ListParams, history.list_sessions),
    "session/set_title": build_route(params.SetTitleParams, history.set_title),
    "session/delete": build_route(params.AnySessionParams, history.delete_session),
    "_broker/history": build_route(SessionParams, history.send_events),
    "_broker/models": build_route(params.ModelsParams, extensions.list_models),
    "_broker/agents": build_route(Params, extensions.list_agents),
    "_broker/tools": build_route(Params, extensions.list_tools),
    "_broker/live": build_route(params.LiveParams, extensions.list_live_sessions),
    "_broker/agent_command": build_route(Params, handshake.get_login_command),
    "_broker/status": build_route(Params, extensions.get_status),
    "_broker/diagnose": build_route(Params, extensions.run_diagnostics),
    "_broker/stop": build_route(Params, extensions.stop_daemon),
    **changes.ROUTES,
}
# The methods that are forwarded if the agent has the capability.
_CAPABILITY_BY_METHOD = {"providers/list": "providers", "quota/status": "quota"}
# `daemon status` and `daemon stop` must work when invalid settings make `initialize` fail.
_UNCONDITIONAL_METHODS = ("_broker/status", "_broker/stop")


async def dispatch_request(broker: Broker, client: Client, request: Request) -> Any:
    if request.method not in _UNCONDITIONAL_METHODS:
        if client.context.settings_error:
            raise client.context.settings_error
        if not client.is_initialized and request.method != "initialize":
            raise RpcError("Invalid request: send initialize first.", INVALID_REQUEST)
    call = Call(broker, client, request)
    if route := ROUTES.get(request.method):
        return await route(call)
    capability = client.agent_capabilities.get(_CAPABILITY_BY_METHOD.get(request.method, ""))
    if capability is not None or _is_agent_extension(request.method):
        return await forwarding.forward_request(call)
    raise MethodNotFoundError(request.method)


def dispatch_notification(broker: Broker, client: Client, method: str, params: Json) -> None:
    """A notification has no response, so an invalid one is dropped."""
    if not client.is_initialized:
        return
    call = Call(broker, client, Request(method, params))
    if method == "session/cancel":
        with suppress(BrokerError):
            turns.cancel_turn(call, parse_params(params, AnySessionParams))
    elif _is_agent_extension(method):
        start_supervised(broker.services.tasks, forwarding.forward_notification, call)


def _is_agent_extension(method: str) -> bool:
    return method.startswith("_") and not method.startswith("_broker/")
