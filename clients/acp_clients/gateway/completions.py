"""Builds the Chat Completions API's chunks and complete response. No I/O."""

import secrets
import time

from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.models import Event, TextDelta, ToolCall
from acp_server.jsonrpc.codec import encode
from acp_server.protocol.content import Json, get_nested, omit_none


class CompletionsWriter:
    def __init__(self, request: Json) -> None:
        self._common_fields = {
            "id": f"chatcmpl-{secrets.token_hex(16)}",
            "created": int(time.time()),
            "model": request["model"],
        }
        self._streams_usage = bool(get_nested(request, "stream_options", "include_usage"))
        self._texts: dict[str, list[str]] = {}
        self._calls: list[Json] = []
        self._finish_reason: str | None = None
        self._usage: Json = {}

    def build_start_events(self) -> list[Json]:
        return [self._build_chunk({"role": "assistant", "content": ""})]

    def build_keepalive_events(self) -> list[Json]:
        return [self._build_chunk({})]

    def write_event(self, event: Event) -> list[Json]:
        if isinstance(event, TextDelta):
            field = "reasoning_content" if event.is_thought else "content"
            self._texts.setdefault(field, []).append(event.text)
            return [self._build_chunk({field: event.text})]
        if isinstance(event, ToolCall):
            self._calls.append(_format_tool_call(event))
            return [self._build_chunk({"tool_calls": [{"index": 0, **self._calls[-1]}]})]
        self._finish_reason, usage = event
        self._usage = {
            "prompt_tokens": usage.input,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
            "completion_tokens": usage.output,
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.input + usage.output,
        }
        final_chunk = self._build_chunk({})
        return [final_chunk, {**final_chunk, "choices": [], "usage": self._usage}][
            : 1 + self._streams_usage
        ]

    def write_error(self, error: ApiError) -> list[Json]:
        return [error.to_json()]

    def build_response(self) -> Json:
        texts = {field: "".join(deltas) for field, deltas in self._texts.items()}
        message = {"role": "assistant", "content": None, **texts}
        message |= omit_none(tool_calls=self._calls or None)
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason}
        return {
            **self._common_fields,
            "object": "chat.completion",
            "choices": [choice],
            "usage": self._usage,
        }

    def _build_chunk(self, delta: Json) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": self._finish_reason}
        return {**self._common_fields, "object": "chat.completion.chunk", "choices": [choice]}


def _format_tool_call(call: ToolCall) -> Json:
    kind = "custom" if call.is_custom else "function"
    payload = call.arguments if call.is_custom else {"arguments": encode(call.arguments).decode()}
    return {"id": call.id, "type": kind, kind: {"name": call.name.name, **payload}}
