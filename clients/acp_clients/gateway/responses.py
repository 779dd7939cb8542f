"""Builds the Responses API's events and complete response. No I/O."""

import itertools
import secrets
import time
from typing import Any

from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.models import Event, ResponseEnd, TextDelta, ToolCall
from acp_server.jsonrpc.codec import encode
from acp_server.protocol.content import Json, omit_none

_ECHOED_DEFAULTS: Json = {
    "instructions": None,
    "max_output_tokens": None,
    "metadata": {},
    "model": None,
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "reasoning": None,
    "temperature": None,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
    "top_p": None,
}
_INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}


class ResponsesWriter:
    def __init__(self, request: Json) -> None:
        self.id = _generate_id("resp")
        self._response: Json = {
            "id": self.id,
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "usage": None,
            **{
                name: default if request.get(name) is None else request[name]
                for name, default in _ECHOED_DEFAULTS.items()
            },
        }
        self._output: list[Json] = []
        self._open_item: _TextItem | None = None
        self._sequence_numbers = itertools.count()

    def build_start_events(self) -> list[Json]:
        return [
            self._build_event("created", response=self.build_response()),
            *self.build_keepalive_events(),
        ]

    def build_keepalive_events(self) -> list[Json]:
        return [self._build_event("in_progress", response=self.build_response())]

    def write_event(self, event: Event) -> list[Json]:
        if isinstance(event, TextDelta):
            return self._write_text(event)
        events = self._close_text()
        return events + (
            self._write_tool_call(event) if isinstance(event, ToolCall) else self._write_end(event)
        )

    def write_error(self, error: ApiError) -> list[Json]:
        self._response |= {"status": "failed", "error": error.to_json()["error"]}
        return [self._build_event("failed", response=self.build_response())]

    def build_response(self) -> Json:
        return {**self._response, "output": list(self._output)}

    def _write_text(self, delta: TextDelta) -> list[Json]:
        events = []
        if self._open_item is None or self._open_item.is_thought != delta.is_thought:
            events = self._close_text()
            item = self._open_item = _TextItem(delta.is_thought, len(self._output))
            events.append(self._start_item(item.build_item(None)))
            events.append(
                self._build_event(
                    f"{item.part_event}.added", **item.location, part=item.build_part("")
                )
            )
        item = self._open_item
        item.deltas.append(delta.text)
        return [
            *events,
            self._build_event(f"{item.text_event}.delta", **item.text_location, delta=delta.text),
        ]

    def _close_text(self) -> list[Json]:
        item, self._open_item = self._open_item, None
        if item is None:
            return []
        text = "".join(item.deltas)
        return [
            self._build_event(f"{item.text_event}.done", **item.text_location, text=text),
            self._build_event(
                f"{item.part_event}.done", **item.location, part=item.build_part(text)
            ),
            self._finish_item(item.build_item(text)),
        ]

    def _write_tool_call(self, call: ToolCall) -> list[Json]:
        kind, field, value = (
            ("custom_tool_call", "input", call.arguments["input"])
            if call.is_custom
            else ("function_call", "arguments", encode(call.arguments).decode())
        )
        item = {"type": kind, "id": _generate_id("fc"), "call_id": call.id}
        item |= omit_none(name=call.name.name, namespace=call.name.namespace)
        location = {"item_id": item["id"], "output_index": len(self._output)}
        return [
            self._start_item({**item, field: "", "status": "in_progress"}),
            self._build_event(f"{kind}_{field}.delta", **location, delta=value),
            self._build_event(
                f"{kind}_{field}.done", **location, name=call.name.name, **{field: value}
            ),
            self._finish_item({**item, field: value, "status": "completed"}),
        ]

    def _write_end(self, response_end: ResponseEnd) -> list[Json]:
        usage, reason = response_end.usage, _INCOMPLETE_REASONS.get(response_end.reason)
        self._response |= {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "usage": {
                "input_tokens": usage.input,
                "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning},
                "total_tokens": usage.input + usage.output,
            },
        }
        return [self._build_event(self._response["status"], response=self.build_response())]

    def _start_item(self, item: Json) -> Json:
        return self._build_event("output_item.added", output_index=len(self._output), item=item)

    def _finish_item(self, item: Json) -> Json:
        self._output.append(item)
        return self._build_event("output_item.done", output_index=len(self._output) - 1, item=item)

    def _build_event(self, kind: str, /, **fields: Any) -> Json:
        return {
            "type": f"response.{kind}",
            "sequence_number": next(self._sequence_numbers),
            **fields,
        }


class _TextItem:
    """An output message or a reasoning summary, which differ only in field and event names."""

    def __init__(self, is_thought: bool, output_index: int) -> None:
        self.is_thought = is_thought
        self.deltas: list[str] = []
        self.part_event = "reasoning_summary_part" if is_thought else "content_part"
        self.text_event = "reasoning_summary_text" if is_thought else "output_text"
        self.location: Json = {
            "item_id": _generate_id("rs" if is_thought else "msg"),
            "output_index": output_index,
            "summary_index" if is_thought else "content_index": 0,
        }
        self.text_location = self.location if is_thought else {**self.location, "logprobs": []}

    def build_part(self, text: str) -> Json:
        if self.is_thought:
            return {"type": "summary_text", "text": text}
        return {"type": "output_text", "text": text, "annotations": []}

    def build_item(self, text: str | None) -> Json:
        item_id, parts = self.location["item_id"], [] if text is None else [self.build_part(text)]
        if self.is_thought:
            return {"type": "reasoning", "id": item_id, "summary": parts}
        item = {"type": "message", "id": item_id, "role": "assistant", "content": parts}
        return {**item, "status": "completed" if parts else "in_progress"}


def _generate_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(16)}"
