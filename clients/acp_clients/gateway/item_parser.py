"""Parses the messages, tool calls and tool results of both APIs into `Item`s. No I/O."""

import re

from acp_clients.gateway import schemas
from acp_clients.gateway.errors import build_invalid_error, build_unsupported_error
from acp_clients.gateway.models import Item, Message, ToolCall, ToolName, ToolResult
from acp_clients.gateway.schemas import enumerate_paths, parse_object, unwrap_payload
from acp_server.jsonrpc.codec import decode
from acp_server.protocol.content import Json, build_text_block

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,([A-Za-z0-9+/]+=*)")


def parse_responses_input(value: str | list[Json] | None) -> list[Item]:
    if isinstance(value, str):
        return [Message("user", build_text_blocks(value))]
    items = (_parse_responses_item(item, path) for item, path in enumerate_paths(value, "input"))
    return [item for item in items if item]


def parse_chat_messages(messages: list[schemas.ChatMessage] | None) -> list[Item]:
    items: list[Item] = []
    for message, path in enumerate_paths(messages, "messages"):
        if message.role == "tool":
            call_id = parse_object(message.tool_call_id, str, f"{path}.tool_call_id")
            items.append(ToolResult(call_id, _parse_content(message.content, f"{path}.content")))
            continue
        items.append(_parse_message(message, path))
        for call, call_path in enumerate_paths(message.tool_calls, f"{path}.tool_calls"):
            call_id = parse_object(call, schemas.ChatCallId, call_path).id
            items.append(_parse_tool_call(call_id, *unwrap_payload(call, call_path)))
    return items


def build_text_blocks(text: str | None) -> list[Json]:
    return [build_text_block(text)] if text else []


def _parse_responses_item(item: Json, path: str) -> Item | None:
    """Returns `None` for item types that are omitted from Gemini's history."""
    match parse_object(item, schemas.OptionalTypeTag, path).type or "message":
        case "message":
            return _parse_message(parse_object(item, schemas.InputMessage, path), path)
        case "function_call" | "custom_tool_call":
            call_id = parse_object(item, schemas.ResponsesCallId, path).call_id
            return _parse_tool_call(call_id, item, path)
        case "function_call_output" | "custom_tool_call_output":
            result = parse_object(item, schemas.CallOutput, path)
            return ToolResult(result.call_id, _parse_content(result.output, f"{path}.output"))
        case "reasoning" | "web_search_call":
            return None
        case item_type:
            raise build_unsupported_error(f"{path}.type", f"items of type {item_type!r}")


def _parse_message(message: schemas.InputMessage, path: str) -> Message:
    if message.role not in _ROLES:
        raise build_invalid_error(f"{path}.role", f"must be one of: {', '.join(_ROLES)}")
    return Message(_ROLES[message.role], _parse_content(message.content, f"{path}.content"))


def _parse_content(content: str | list[Json] | None, path: str) -> list[Json]:
    if isinstance(content, str):
        return build_text_blocks(content)
    return [*_parse_part(part, part_path) for part, part_path in enumerate_paths(content, path)]


def _parse_part(part: Json, path: str) -> list[Json]:
    match parse_object(part, schemas.TypeTag, path).type:
        case "text" | "input_text" | "output_text":
            return build_text_blocks(parse_object(part, schemas.TextPart, path).text)
        case "refusal":
            return build_text_blocks(parse_object(part, schemas.RefusalPart, path).refusal)
        case "input_image" | "image_url":
            return [_parse_image(parse_object(part, schemas.ImagePart, path), path)]
        case part_type:
            raise build_unsupported_error(f"{path}.type", f"content of type {part_type!r}")


def _parse_image(part: schemas.ImagePart, path: str) -> Json:
    url = part.image_url.url if isinstance(part.image_url, schemas.ImageUrl) else part.image_url
    if not (match := _DATA_URL.fullmatch(url or "")):
        reason = "must be a base64 data URL; remote URLs are not fetched"
        raise build_invalid_error(f"{path}.image_url", reason)
    return {"type": "image", "mimeType": match[1], "data": match[2]}


def _parse_tool_call(call_id: str, payload: Json, path: str) -> ToolCall:
    if "input" in payload:
        custom = parse_object(payload, schemas.CustomCall, path)
        name = ToolName(custom.name, custom.namespace)
        return ToolCall(call_id, name, {"input": custom.input}, is_custom=True)
    call = parse_object(payload, schemas.FunctionCall, path)
    try:
        arguments = decode(call.arguments.encode(errors="replace") or b"{}")
    except ValueError:
        arguments = call.arguments  # The history keeps another model's malformed arguments.
    if not isinstance(arguments, dict):
        arguments = {"arguments": arguments}
    return ToolCall(call_id, ToolName(call.name, call.namespace), arguments)
