"""Builds and parses the ACP messages that both clients exchange with the broker. No I/O."""

from collections.abc import Sequence

from acp_server import __version__
from acp_server.protocol.content import PROTOCOL_VERSION, TURN_NOTIFICATION, Json, omit_none


def build_initialize_params(
    client_name: str, broker_options: Json | None = None, capabilities: Json | None = None
) -> Json:
    """The broker derives a session's origin from `client_name`."""
    base_capabilities = {"session": {"notices": {}}, "_meta": {"broker": {"turns": True}}}
    return {
        "protocolVersion": PROTOCOL_VERSION,
        "clientInfo": {"name": client_name, "version": __version__},
        "clientCapabilities": base_capabilities | (capabilities or {}),
        "_meta": {"broker": broker_options or {}},
    }


def build_open_params(cwd: str, session_id: str | None, extra_params: Json | None = None) -> Json:
    """Returns the parameters of `session/new`, `load`, `resume` or `fork`."""
    return omit_none(cwd=cwd, sessionId=session_id, mcpServers=[]) | (extra_params or {})


def build_directory_params(additional_directories: Sequence[str]) -> Json:
    return omit_none(additionalDirectories=list(additional_directories) or None)


def build_permission_response(option_id: str) -> Json:
    return {"outcome": {"outcome": "selected", "optionId": option_id}}


def parse_session_update(method: str, params: Json) -> Json | None:
    """Returns a notification's update, or its turn marker as an update, or else `None`."""
    if method == TURN_NOTIFICATION:
        return {**params, "sessionUpdate": TURN_NOTIFICATION}
    update: Json | None = params["update"] if method == "session/update" else None
    return update


def index_config_options(message: Json) -> dict[str, Json]:
    """Returns the `configOptions` of a response or an update, keyed by ID."""
    return {option["id"]: option for option in message.get("configOptions") or []}
