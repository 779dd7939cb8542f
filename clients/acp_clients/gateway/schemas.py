"""The request fields that the gateway reads. Unknown fields are ignored, as in OpenAI's API.

A polymorphic object stays `Json` until its `type` selects a schema.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from acp_clients.gateway.errors import build_invalid_error
from acp_clients.validation import FieldError, convert_json, join_path
from acp_server.protocol.content import Json


class TypeTag(Struct):
    type: str


class OptionalTypeTag(Struct):
    type: str | None = None


class WebSocketEnvelope(Struct):
    stream_id: str | None = None


class Reasoning(Struct):
    effort: str | None = None


class TextOptions(Struct):
    format: Json | None = None


class JsonSchemaFormat(Struct):
    schema: Json


class CommonBody(Struct, kw_only=True):
    model: str
    stream: bool | None = None
    tools: list[Json] | None = None
    tool_choice: str | Json | None = None
    temperature: int | float | None = None
    top_p: int | float | None = None
    seed: int | None = None
    presence_penalty: int | float | None = None
    frequency_penalty: int | float | None = None
    max_output_tokens: int | None = None
    max_completion_tokens: int | None = None
    max_tokens: int | None = None
    stop: str | list[str] | None = None


class ResponsesInput(Struct):
    """The fields of a Responses request that `generate: false` also needs."""

    input: str | list[Json] | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    stream: bool | None = None
    generate: bool | None = None


class ResponsesBody(CommonBody):
    instructions: str | None = None
    reasoning: Reasoning | None = None
    text: TextOptions | None = None


class InputMessage(Struct):
    role: str
    content: str | list[Json] | None = None


class ChatMessage(InputMessage):
    tool_call_id: str | None = None
    tool_calls: list[Json] | None = None


class CompletionsBody(CommonBody):
    messages: list[ChatMessage] | None = None
    choice_count: int | None = field(default=None, name="n")
    reasoning_effort: str | None = None
    response_format: Json | None = None


class TextPart(Struct):
    text: str


class RefusalPart(Struct):
    refusal: str


class ImageUrl(Struct):
    url: str | None = None


class ImagePart(Struct):
    image_url: str | ImageUrl | None = None


class ToolReference(Struct, kw_only=True):
    name: str
    namespace: str | None = None


class FunctionCall(ToolReference):
    arguments: str


class CustomCall(ToolReference):
    input: str


class ChatCallId(Struct):
    id: str


class ResponsesCallId(Struct):
    call_id: str


class CallOutput(ResponsesCallId):
    output: str | list[Json] | None = None


class ToolDefinition(Struct):
    name: str
    description: str | None = None
    parameters: Json | None = None
    format: Json | None = None


class ToolNamespace(Struct):
    name: str
    tools: list[Json] | None = None


class Grammar(Struct):
    definition: str | None = None


class ParametersSchema(Struct):
    properties: Json
    required: list[str] | None = None


class AllowedTools(Struct):
    mode: str
    tools: list[Json] | None = None


def parse_object[T](value: Any, schema: type[T], path: str = "") -> T:
    """Returns `value` as `schema`, or raises an `ApiError` that names the invalid parameter."""
    try:
        return convert_json(value, schema, path)
    except FieldError as error:
        raise build_invalid_error(error.path or "The body", error.reason) from None


def unwrap_payload(value: Json, path: str) -> tuple[Json, str]:
    """Returns the type-specific fields of `value`, and their path.

    Chat Completions nests them under the object's `type`. Responses has them inline.
    """
    type_name = parse_object(value, OptionalTypeTag, path).type or ""
    if isinstance(payload := value.get(type_name), dict):
        return payload, join_path(path, type_name)
    return value, path


def parse_payload[T](value: Json, schema: type[T], path: str) -> T:
    payload, payload_path = unwrap_payload(value, path)
    return parse_object(payload, schema, payload_path)


def enumerate_paths[T](values: list[T] | None, path: str) -> Iterator[tuple[T, str]]:
    """Yields each element of the array at `path`, with the element's path."""
    return ((value, f"{path}[{index}]") for index, value in enumerate(values or []))
