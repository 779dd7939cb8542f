"""A scripted loopback model for the other agents: Anthropic's API and OpenAI's two APIs."""

import json
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

from tests.support.loopback import serve_http

DEFAULT_REPLY = "The model's reply."


class ToolCall(NamedTuple):
    name: str
    arguments: dict
    namespace: str | None = None


class Pause:
    """A step that waits for `resume`, and then replies."""

    def __init__(self, reply=DEFAULT_REPLY):
        self.reply, self.started, self.resumed = reply, threading.Event(), threading.Event()

    def wait_for_reply(self):
        self.started.set()
        self.resumed.wait(60)
        return self.reply


def _select_step(scripts, request):
    """Returns the step for `request`. Auxiliary requests from the agent would consume a queue."""
    items = request.get("messages") or request.get("input") or []
    result_count = 0
    for item in reversed(items if request.get("tools") or "input" in request else []):
        text = json.dumps(item)
        if any(marker in text for marker in ('"tool_result"', '_call_output"', '"role": "tool"')):
            result_count += 1
        elif item.get("role") == "user" or item.get("type") == "agent_message":
            for prompt, steps in reversed(scripts.items()):
                if prompt in text:
                    step = steps[result_count] if result_count < len(steps) else DEFAULT_REPLY
                    return step.wait_for_reply() if isinstance(step, Pause) else step
    return DEFAULT_REPLY


def _build_messages_events(step, request):
    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    message |= {"model": request["model"], "content": [], "usage": usage}
    if isinstance(step, ToolCall):
        block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": step.name}
        block["input"] = {}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    stop = {"stop_reason": "tool_use" if isinstance(step, ToolCall) else "end_turn"}
    if not request.get("stream"):
        return {**message, "content": [{"type": "text", "text": DEFAULT_REPLY}], **stop}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def _build_responses_events(step, request):
    item, deltas = {"id": f"item_{uuid.uuid4().hex}"}, []
    if isinstance(step, ToolCall):
        item |= {"type": "function_call", "call_id": f"call_{uuid.uuid4().hex}", "name": step.name}
        item |= {"arguments": json.dumps(step.arguments), "namespace": step.namespace}
    else:
        item |= {"type": "message", "role": "assistant", "content": []}
        deltas = [
            {"type": "response.output_item.added", "item": item},
            {"type": "response.output_text.delta", "item_id": item["id"], "delta": step},
        ]
        item = item | {"content": [{"type": "output_text", "text": step}]}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    return [
        {"type": "response.created", "response": {"id": "response"}},
        *deltas,
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "response", "usage": usage}},
    ]


def _build_chat_events(step, request):
    message, reason = {"role": "assistant", "content": step}, "stop"
    if isinstance(step, ToolCall):
        function = {"name": step.name, "arguments": json.dumps(step.arguments)}
        call = {"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function"}
        message, reason = {"tool_calls": [call | {"function": function}]}, "tool_calls"
    choice = {"index": 0, "delta": message, "message": message, "finish_reason": reason}
    body = {"id": "1", "model": "fake", "choices": [choice]}
    return [body, "[DONE]"] if request.get("stream") else body


_BUILDER_BY_PATH = {
    "/v1/messages": _build_messages_events,
    "/v1/responses": _build_responses_events,
    "/v1/chat/completions": _build_chat_events,
}


def _encode_event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if (build_events := _BUILDER_BY_PATH.get(self.path.partition("?")[0])) is None:
            self.send_error(404)
            return
        request = json.loads(body)
        self.server.requests.append(request)
        events = build_events(_select_step(self.server.scripts, request), request)
        is_stream = isinstance(events, list)
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header(
                "Content-Type", "text/event-stream" if is_stream else "application/json"
            )
            self.end_headers()
            text = "".join(map(_encode_event, events)) if is_stream else json.dumps(events)
            self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


@contextmanager
def serve_agent_model():
    """`scripts` maps a part of a prompt to its steps: replies, `ToolCall`s and `Pause`s."""
    with serve_http(_Handler) as server:
        server.requests, server.scripts, server.url = [], {}, f"{server.origin}/v1"
        try:
            yield server
        finally:
            for step in (*steps for steps in server.scripts.values()):
                if isinstance(step, Pause):
                    step.resumed.set()
