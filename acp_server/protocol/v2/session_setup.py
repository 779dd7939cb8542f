"""Converts MCP servers, config options and commands between v2 and v1."""

import os
from typing import Any

from acp_server.errors import InvalidInputError
from acp_server.protocol.content import Json, get_nested

_V1_RESPONSE_FIELDS = ("models", "modes")


def convert_request(params: Json, *, supports_http: bool) -> Json:
    """Returns the v1 parameters of `session/new`, `session/resume` or `session/fork`."""
    converted = {key: params[key] for key in params if key not in ("replayFrom", "cursorId")}
    if isinstance(servers := params.get("mcpServers"), list):
        converted["mcpServers"] = [
            _convert_server(server, f"mcpServers[{index}]", supports_http)
            for index, server in enumerate(servers)
        ]
        names = [str(server.get("name")) for server in servers]
        if len(set(names)) < len(names):
            raise InvalidInputError("mcpServers has two entries with the same name.")
    return converted


def convert_response(response: Json) -> Json:
    """Returns the v2 form of a response that has config options."""
    converted = {key: response[key] for key in response if key not in _V1_RESPONSE_FIELDS}
    return {**converted, "configOptions": convert_options(response["configOptions"])}


def convert_options(options: list[Json]) -> list[Json]:
    converted = [_rename_key(option, "id", "configId") for option in options]
    for option in converted:
        if "options" in option:
            option["options"] = [_rename_key(row, "group", "groupId") for row in option["options"]]
    return converted


def convert_commands(commands: list[Json]) -> list[Json]:
    """Omits a subcommand such as `memory show`: in v2 it is the input of its parent command."""
    by_name = {item["name"]: item for item in commands if item["name"].split() == [item["name"]]}
    return [
        {**command, "type": "command"}
        | ({"input": {**command["input"], "type": "text"}} if command.get("input") else {})
        for command in by_name.values()
    ]


def _convert_server(server: Any, path: str, supports_http: bool) -> Json:
    transport = get_nested(server, "type")
    if transport == "http" and supports_http:
        return {**server, "headers": server.get("headers") or []}
    if transport != "stdio":
        expected = "stdio or http" if supports_http else "stdio"
        raise InvalidInputError(f"{path}.type must be {expected}, not {transport!r}.")
    if not (isinstance(command := server.get("command"), str) and os.path.isabs(command)):
        raise InvalidInputError(f"{path}.command must be an absolute path.")
    fields = {key: value for key, value in server.items() if key != "type"}
    return {**fields, "args": server.get("args") or [], "env": server.get("env") or []}


def _rename_key(fields: Json, source_key: str, target_key: str) -> Json:
    return {target_key if key == source_key else key: value for key, value in fields.items()}
