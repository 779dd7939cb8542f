"""Converts `initialize` between v2 and v1."""

from acp_server.protocol.content import Json, get_nested, omit_none

PROTOCOL_VERSION = 2

# What v1 makes optional and every v2 client understands.
_BASELINE_CAPABILITIES: Json = {
    "session": {"notices": {}, "compaction": {}, "configOptions": {"boolean": {}}},
    "plan": {},
    "subagents": {},
}
# The session capabilities that have the same name and shape in both versions.
_SHARED_CAPABILITIES = (
    "delete",
    "additionalDirectories",
    "systemPrompt",
    "fork",
    "options",
    "title",
)


def supports_rewind(params: Json) -> bool:
    return isinstance(get_nested(params, "capabilities", "session", "rewind"), dict)


def convert_request(params: Json) -> Json:
    """Returns the v1 parameters. They ask for the turn markers, which become `state_update`."""
    capabilities = params.get("capabilities")
    extensions = {"turns": True, "rewind": supports_rewind(params)}
    return omit_none(
        protocolVersion=1,
        clientInfo=params.get("info"),
        clientCapabilities=omit_none(
            **_BASELINE_CAPABILITIES,
            auth={"terminal": isinstance(get_nested(capabilities, "auth", "terminal"), dict)},
            elicitation=get_nested(capabilities, "elicitation"),
            _meta={"terminal_output": True, "broker": extensions},
        ),
        _meta=params.get("_meta"),
    )


def convert_response(response: Json) -> Json:
    offered = response["agentCapabilities"]
    shared = offered["sessionCapabilities"]
    prompt = offered.get("promptCapabilities") or {}
    has_http = get_nested(offered, "mcpCapabilities", "http")
    session = {
        **{name: shared[name] for name in _SHARED_CAPABILITIES if name in shared},
        "prompt": {name: {} for name, value in prompt.items() if value is True},
        "mcp": omit_none(stdio={}, http={} if has_http else None),
    }
    return {
        "protocolVersion": PROTOCOL_VERSION,
        "info": response["agentInfo"],
        "capabilities": {
            "session": session,
            "auth": omit_none(status=get_nested(offered, "auth", "status")),
            "_meta": offered["_meta"],
        },
        "authMethods": [_convert_auth_method(method) for method in response["authMethods"]],
        "_meta": response["_meta"],
    }


def _convert_auth_method(method: Json) -> Json:
    converted = {"type": "agent", **method}
    converted["methodId"] = converted.pop("id")
    if isinstance(env := method.get("env"), dict):
        converted["env"] = [{"name": name, "value": value} for name, value in env.items()]
    return converted
