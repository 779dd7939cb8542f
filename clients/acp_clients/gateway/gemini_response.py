"""Converts Gemini's response chunks to events, and validates the complete response. No I/O."""

import re
import secrets

from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.gemini_request import needs_json_instruction
from acp_clients.gateway.json_schema import JsonSchema
from acp_clients.gateway.models import (
    CallMetadata,
    CompletionRequest,
    Event,
    ResponseEnd,
    TextDelta,
    ToolCall,
    Usage,
)
from acp_server.jsonrpc.codec import decode
from acp_server.protocol.content import Json, get_nested

_FILTER_REASONS = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "MODEL_ARMOR"),
)
_FINISH_REASONS = {"STOP": "stop", "MAX_TOKENS": "length"}
_FINISH_REASONS |= dict.fromkeys(_FILTER_REASONS, "content_filter")
_CODE_FENCE = re.compile(r"```\w*\n(.*)```", re.S)


class ChunkConverter:
    """Text is converted as it arrives. Tool calls wait until the whole response is valid."""

    def __init__(self, request: CompletionRequest) -> None:
        # By call ID. Set by `finish_response`.
        self.call_metadata: dict[str, CallMetadata] = {}
        self._request = request
        # A model that was only instructed to write JSON may add a code fence.
        self._buffers_text = needs_json_instruction(request)
        self._texts: list[str] = []
        self._call_parts: list[Json] = []
        self._finish_reason: str | None = None
        self._usage_counts: Json = {}

    def convert_chunk(self, chunk: Json) -> list[Event]:
        self._usage_counts |= chunk.get("usageMetadata") or {}
        if get_nested(chunk, "promptFeedback", "blockReason"):
            self._finish_reason = "SAFETY"
        candidate = (chunk.get("candidates") or [{}])[0]
        self._finish_reason = candidate.get("finishReason") or self._finish_reason
        events: list[Event] = []
        for part in get_nested(candidate, "content", "parts") or []:
            if "functionCall" in part:
                self._call_parts.append(part)
            elif (text := part.get("text")) and part.get("thought"):
                events.append(TextDelta(text, is_thought=True))
            elif text:
                self._texts.append(text)
                events += [] if self._buffers_text else [TextDelta(text)]
        return events

    def finish_response(self) -> list[Event]:
        """Returns the remaining events. Raises `ApiError` if the response violates the request."""
        request = self._request
        if (reason := _FINISH_REASONS.get(self._finish_reason or "")) is None:
            cause = self._finish_reason or "the stream ended without a finish reason"
            raise ApiError(502, "server_error", f"Gemini's response is incomplete: {cause}.")
        # The API has no setting for this. The model repeats a dropped call if it still needs it.
        call_parts = self._call_parts if request.allows_parallel_calls else self._call_parts[:1]
        calls = [self._convert_call(part) for part in call_parts]
        text = "".join(self._texts)
        if self._buffers_text and (match := _CODE_FENCE.fullmatch(text.strip())):
            text = match[1].strip()
        if reason == "stop" and calls:
            reason = "tool_calls"
        elif reason == "stop" and request.requires_tool_call:
            raise ApiError(502, "tool_call_missing", "The model did not call the required tool.")
        elif reason == "stop" and request.response_schema:
            _validate_json(text, request.response_schema)
        buffered = [TextDelta(text)] if self._buffers_text and text else []
        return [*buffered, *calls, ResponseEnd(reason, _convert_usage(self._usage_counts))]

    def _convert_call(self, part: Json) -> ToolCall:
        function_call = part["functionCall"]
        name, arguments = function_call.get("name"), function_call.get("args") or {}
        tools = (tool for tool in self._request.tools if tool.name.to_gemini_name() == name)
        if (tool := next(tools, None)) is None:
            message = f"The model called {name!r}, which the request does not offer."
            raise ApiError(502, "invalid_tool_call", message)
        if violation := tool.parameters.find_violation(arguments):
            message = f"The model's arguments for {name!r} violate the schema: {violation}."
            raise ApiError(502, "invalid_tool_call", message)
        call_id = f"call_{secrets.token_hex(12)}"
        self.call_metadata[call_id] = CallMetadata(
            function_call.get("id"), part.get("thoughtSignature")
        )
        return ToolCall(call_id, tool.name, arguments, tool.is_custom)


def _validate_json(text: str, schema: JsonSchema) -> None:
    try:
        value = decode(text.encode(errors="replace"))
    except ValueError:
        raise ApiError(502, "invalid_json", "The model's answer is not JSON.") from None
    if violation := schema.find_violation(value):
        message = f"The model's answer violates the schema: {violation}."
        raise ApiError(502, "schema_violation", message)


def _convert_usage(counts: Json) -> Usage:
    reasoning_tokens = counts.get("thoughtsTokenCount", 0)
    return Usage(
        input=counts.get("promptTokenCount", 0),
        cached=counts.get("cachedContentTokenCount", 0),
        output=counts.get("candidatesTokenCount", 0) + reasoning_tokens,
        reasoning=reasoning_tokens,
    )
