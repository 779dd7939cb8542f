"""Converts an agent's response to `initialize` for one client. No I/O."""

from acp_server.client_context import ClientContext
from acp_server.protocol.content import Json, filter_items, get_nested, omit_none
from acp_server.settings import LOGIN_METHOD_VARIABLE

# Their methods name a session that need not be open, and so has no process to forward them to.
_UNSUPPORTED_SESSION_CAPABILITIES = ("archive", "status")
_ZED_TERMINAL_AUTH = "terminal-auth"


def can_restore_sessions(response: Json) -> bool:
    can_load = get_nested(response, "agentCapabilities", "loadSession")
    return bool(can_load) or has_session_capability(response, "resume")


def has_session_capability(response: Json, name: str) -> bool:
    return get_nested(response, "agentCapabilities", "sessionCapabilities", name) is not None


def convert_response(response: Json, context: ClientContext) -> Json:
    """Returns `agentCapabilities`, `authMethods` and `_meta`."""
    capabilities = dict(response.get("agentCapabilities") or {})
    session_capabilities = {
        name: value
        for name, value in (capabilities.get("sessionCapabilities") or {}).items()
        if value is not None and name not in _UNSUPPORTED_SESSION_CAPABILITIES
    }
    if can_restore_sessions(response):  # The store has the replay, so either method serves both.
        capabilities["loadSession"] = True
        session_capabilities.setdefault("resume", {})
    capabilities["sessionCapabilities"] = session_capabilities
    if mcp := capabilities.get("mcpCapabilities"):  # `mcp/message` names no session to route by.
        capabilities["mcpCapabilities"] = {name: mcp[name] for name in mcp if name != "acp"}
    methods = (_convert_auth_method(method, context) for method in _list_auth_methods(response))
    return omit_none(
        agentCapabilities=capabilities,
        authMethods=list(filter(None, methods)),
        _meta=response.get("_meta"),
    )


def find_login_method(response: Json, context: ClientContext) -> Json | None:
    """Returns the terminal method that the client's environment names, or else the first."""
    requested_id = context.env.get(LOGIN_METHOD_VARIABLE)
    methods = (
        method
        for method in _list_auth_methods(response)
        if method.get("type") == "terminal" and requested_id in (None, method["id"])
    )
    return next(methods, None)


def _list_auth_methods(response: Json) -> list[Json]:
    return filter_items(dict, response.get("authMethods"))


def _convert_auth_method(method: Json, context: ClientContext) -> Json | None:
    """A client appends a terminal method's `args` to the broker's command, not the agent's."""
    if method.get("type") != "terminal":
        return method
    meta = dict(method.get("_meta") or {})
    if not context.has_capability("_meta", _ZED_TERMINAL_AUTH):
        meta.pop(_ZED_TERMINAL_AUTH, None)
    if not (context.has_capability("auth", "terminal") or _ZED_TERMINAL_AUTH in meta):
        return None
    login = {"args": ["--login"], "env": {LOGIN_METHOD_VARIABLE: method["id"]}}
    return omit_none(**{**method, **login, "_meta": meta or None})
