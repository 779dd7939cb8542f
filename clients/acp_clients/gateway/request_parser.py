"""Parses a request of either API into a `CompletionRequest`. No I/O."""

from acp_clients.gateway import schemas
from acp_clients.gateway.content_parser import build_text_parts
from acp_clients.gateway.errors import build_invalid_error, build_unsupported_error
from acp_clients.gateway.item_parser import parse_chat_messages
from acp_clients.gateway.json_schema import JsonSchema
from acp_clients.gateway.models import CompletionRequest, Item, Message, ToolCall, ToolResult
from acp_clients.gateway.schemas import parse_object, unwrap_payload
from acp_clients.gateway.tool_parser import parse_tools
from acp_server.model_features import EFFORTS
from acp_server.protocol.content import Json, omit_none

_EFFORTS = {effort: effort for effort in EFFORTS} | {"xhigh": "high", "max": "high"}
_UNSUPPORTED_PARAMS = (
    *("background", "conversation", "prompt", "max_tool_calls"),
    *("audio", "functions", "logit_bias", "logprobs", "top_logprobs", "web_search_options"),
)


def parse_responses_request(raw_body: Json, items: list[Item]) -> CompletionRequest:
    """`items` is the parsed `input`, preceded by the items of `previous_response_id`."""
    body = _parse_body(raw_body, schemas.ResponsesBody)
    instructions = Message("system", build_text_parts(body.instructions))
    request = _build_request(body, [instructions, *items], "input")
    if body.reasoning:
        request.effort = _parse_effort(body.reasoning.effort, "reasoning.effort")
    if body.text:
        request.response_schema = _parse_response_format(body.text.format, "text.format")
    return request


def parse_completions_request(raw_body: Json) -> CompletionRequest:
    body = _parse_body(raw_body, schemas.CompletionsBody)
    if body.choice_count not in (None, 1):
        raise build_unsupported_error("n", "more than one choice")
    request = _build_request(body, parse_chat_messages(body.messages), "messages")
    request.effort = _parse_effort(body.reasoning_effort, "reasoning_effort")
    request.response_schema = _parse_response_format(body.response_format, "response_format")
    return request


def _parse_body[T](raw_body: Json, schema: type[T]) -> T:
    body = parse_object(raw_body, schema)
    for name in _UNSUPPORTED_PARAMS:
        if raw_body.get(name):
            raise build_unsupported_error(name)
    return body


def _build_request(body: schemas.CommonBody, items: list[Item], param: str) -> CompletionRequest:
    """`param` names the parameter that `items` came from."""
    items = [item for item in items if not isinstance(item, Message) or item.parts]
    _validate_tool_results(items, param)
    if not _has_final_input(items):
        raise build_invalid_error(param, "must end with a user message or a tool result")
    tools, requires_tool_call = parse_tools(body)
    return CompletionRequest(
        body.model,
        items,
        tools,
        requires_tool_call,
        allows_parallel_calls=body.parallel_tool_calls is not False,
        generation_config=_build_generation_config(body),
    )


def _has_final_input(items: list[Item]) -> bool:
    """Returns whether the model has something to respond to, other than its instructions."""
    roles = [item.role if isinstance(item, Message) else "tool" for item in items]
    return any(role != "system" for role in roles) and roles[-1] != "assistant"


def _validate_tool_results(items: list[Item], param: str) -> None:
    pending_call_ids = set()
    for item in items:
        if isinstance(item, ToolCall):
            if item.id in pending_call_ids:
                raise build_invalid_error(param, f"has the duplicate call ID {item.id!r}")
            pending_call_ids.add(item.id)
        elif isinstance(item, ToolResult):
            if item.call_id not in pending_call_ids:
                raise build_invalid_error(param, f"has a result for unknown call {item.call_id!r}")
            pending_call_ids.remove(item.call_id)
    if pending_call_ids:
        raise build_invalid_error(param, f"has no result for call {pending_call_ids.pop()!r}")


def _parse_effort(effort: str | None, path: str) -> str | None:
    if effort is not None and effort not in _EFFORTS:
        raise build_invalid_error(path, f"must be one of: {', '.join(_EFFORTS)}")
    return _EFFORTS.get(effort or "")


def _parse_response_format(response_format: Json | None, path: str) -> JsonSchema | None:
    response_format = response_format or {}
    match parse_object(response_format, schemas.OptionalTypeTag, path).type or "text":
        case "text":
            return None
        case "json_object":
            return JsonSchema({})
        case "json_schema":
            payload, payload_path = unwrap_payload(response_format, path)
            options = parse_object(payload, schemas.JsonSchemaFormat, payload_path)
            schema = JsonSchema(options.schema, bool(options.strict), f"{payload_path}.schema")
            schema.check_definition()
            return schema
        case format_type:
            raise build_unsupported_error(f"{path}.type", f"the format {format_type!r}")


def _build_generation_config(body: schemas.CommonBody) -> Json:
    stop_sequences = [body.stop] if isinstance(body.stop, str) else body.stop or []
    return omit_none(
        temperature=body.temperature,
        topP=body.top_p,
        seed=body.seed,
        presencePenalty=body.presence_penalty or None,
        frequencyPenalty=body.frequency_penalty or None,
        maxOutputTokens=body.max_output_tokens
        or body.max_completion_tokens
        or body.max_tokens
        or None,
        stopSequences=list(filter(None, stop_sequences)) or None,
    )
