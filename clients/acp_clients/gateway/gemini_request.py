"""Converts a `CompletionRequest` to the parameters of Gemini's `generateContentStream`. No I/O."""

from collections.abc import Callable

from acp_clients.gateway.gemini_contents import build_contents, split_instructions
from acp_clients.gateway.models import CallMetadata, CompletionRequest, Tool
from acp_server.jsonrpc.codec import encode
from acp_server.model_features import get_model_features
from acp_server.protocol.content import Json, omit_none

_PENALTIES = ("presencePenalty", "frequencyPenalty")
_JSON_INSTRUCTION = (
    "Give your final answer as one JSON value, with no other text and no code fence."
)


def build_gemini_request(
    request: CompletionRequest, get_metadata: Callable[[str], CallMetadata]
) -> Json:
    """`request.model` must be an API model. `get_metadata` takes the ID of a tool call."""
    features = get_model_features(request.model)
    instructions, items = split_instructions(request.items)
    config = {
        name: value
        for name, value in request.generation_config.items()
        if features.supports_penalties or name not in _PENALTIES
    }
    if request.tools:
        config["tools"] = [{"functionDeclarations": [*map(_build_declaration, request.tools)]}]
    if request.requires_tool_call:
        # The API rejects a response format in this mode, in which the model writes no answer.
        config["toolConfig"] = {"functionCallingConfig": {"mode": "ANY"}}
    elif request.response_schema:
        definition = request.response_schema.definition or None
        if needs_json_instruction(request):
            instructions.append({"text": _build_json_instruction(definition)})
        else:
            config |= omit_none(responseMimeType="application/json", responseJsonSchema=definition)
    config |= omit_none(
        systemInstruction={"parts": instructions} if instructions else None,
        thinkingConfig=features.build_thinking_config(request.effort),
    )
    contents = build_contents(items, get_metadata, nests_media=features.supports_media_in_results)
    return {"model": request.model, "contents": contents, "config": config}


def needs_json_instruction(request: CompletionRequest) -> bool:
    """Returns whether the model cannot combine the request's tools with a response format."""
    if not request.response_schema or not request.tools:
        return False
    return not get_model_features(request.model).supports_json_with_tools


def _build_declaration(tool: Tool) -> Json:
    return omit_none(
        name=tool.name.to_gemini_name(),
        description=tool.description or None,
        parametersJsonSchema=tool.parameters.definition,
    )


def _build_json_instruction(definition: Json | None) -> str:
    if definition is None:
        return _JSON_INSTRUCTION
    return f"{_JSON_INSTRUCTION} It must match this JSON Schema: {encode(definition).decode()}"
