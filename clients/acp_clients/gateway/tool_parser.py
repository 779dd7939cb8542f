"""Parses `tools` and `tool_choice` of either API. No I/O."""

from collections import Counter

from acp_clients.gateway import schemas
from acp_clients.gateway.errors import build_invalid_error, build_unsupported_error
from acp_clients.gateway.models import Tool, ToolName
from acp_clients.gateway.schemas import enumerate_paths, parse_object, parse_payload, unwrap_payload
from acp_server.protocol.content import Json, omit_none

# Codex sends these by default. A model is never required to search, so they can be omitted.
_IGNORED_TYPE_PREFIXES = ("web_search", "tool_search")
_CUSTOM_TOOL_SCHEMA = {
    "type": "object",
    "properties": {"input": {"type": "string"}},
    "required": ["input"],
}


def parse_tools(body: schemas.CommonBody) -> tuple[list[Tool], bool]:
    """Returns the tools that the model may call, and whether it must call one."""
    tools = _parse_tool_list(body.tools, "tools", None)
    for name, count in Counter(tool.name for tool in tools).items():
        if count > 1:
            raise build_invalid_error("tools", f"has the duplicate name {name.name!r}")
    choice = body.tool_choice or "auto"
    if not isinstance(choice, str):
        choice, tools = _apply_tool_choice(choice, tools)
    if choice not in ("none", "auto", "required"):
        raise build_invalid_error("tool_choice", "must be none, auto, required or a tool")
    if choice == "required" and not tools:
        raise build_invalid_error("tool_choice", "requires a call, but `tools` has no function")
    return [] if choice == "none" else tools, choice == "required"


def _parse_tool_list(values: list[Json] | None, path: str, namespace: str | None) -> list[Tool]:
    tools = []
    for value, tool_path in enumerate_paths(values, path):
        tool_type = parse_object(value, schemas.TypeTag, tool_path).type
        payload, payload_path = unwrap_payload(value, tool_path)
        if tool_type == "namespace":
            group = parse_object(payload, schemas.ToolNamespace, payload_path)
            tools += _parse_tool_list(group.tools, f"{payload_path}.tools", group.name)
        elif tool_type in ("function", "custom"):
            definition = parse_object(payload, schemas.ToolDefinition, payload_path)
            build_tool = _build_custom_tool if tool_type == "custom" else _build_function_tool
            tools.append(build_tool(ToolName(definition.name, namespace), definition, payload_path))
        elif not tool_type.startswith(_IGNORED_TYPE_PREFIXES):
            raise build_unsupported_error(f"{tool_path}.type", f"tools of type {tool_type!r}")
    return tools


def _build_custom_tool(name: ToolName, definition: schemas.ToolDefinition, path: str) -> Tool:
    description = definition.description or ""
    grammar = parse_payload(definition.format or {}, schemas.Grammar, f"{path}.format")
    if grammar.definition:
        description += f"\n\n`input` must follow this grammar:\n{grammar.definition}"
    return Tool(name, description, _CUSTOM_TOOL_SCHEMA, is_custom=True)


def _build_function_tool(name: ToolName, definition: schemas.ToolDefinition, path: str) -> Tool:
    schema = {"type": "object", "properties": {}, **(definition.parameters or {})}
    if schema["type"] != "object":
        raise build_invalid_error(f"{path}.parameters", "must describe an object")
    # Gemini's MCP client discards all tools if one has invalid `properties` or `required`.
    parameters = parse_object(schema, schemas.ParametersSchema, f"{path}.parameters")
    for property_name, value in parameters.properties.items():
        parse_object(value, dict, f"{path}.parameters.properties.{property_name}")
    return Tool(name, definition.description or "", omit_none(**schema))


def _apply_tool_choice(choice: Json, tools: list[Tool]) -> tuple[str, list[Tool]]:
    """Returns the mode of the `tool_choice` object `choice`, and the tools that it selects."""
    mode, references = "required", [(choice, "tool_choice")]
    if parse_object(choice, schemas.TypeTag, "tool_choice").type == "allowed_tools":
        payload, path = unwrap_payload(choice, "tool_choice")
        allowed = parse_object(payload, schemas.AllowedTools, path)
        mode, references = allowed.mode, list(enumerate_paths(allowed.tools, f"{path}.tools"))
    selected_names = set()
    for value, path in references:
        tool_type = parse_object(value, schemas.TypeTag, path).type
        if tool_type not in ("function", "custom"):
            raise build_unsupported_error("tool_choice", f"a choice of type {tool_type!r}")
        reference = parse_payload(value, schemas.ToolReference, path)
        selected_names.add(ToolName(reference.name, reference.namespace))
    for name in selected_names - {tool.name for tool in tools}:
        raise build_invalid_error("tool_choice", f"names {name.name!r}, which is not in `tools`")
    return mode, [tool for tool in tools if tool.name in selected_names]
