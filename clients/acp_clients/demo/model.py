"""A loopback mock of Gemini's HTTP API, shared by the demo, the tests and the benchmarks."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from typing import Any, NamedTuple, Self

from acp_server.jsonrpc.codec import decode, encode
from acp_server.protocol.content import Json

# Satisfies both response schemas of the `auto` model's routing request.
_ROUTING_RESPONSE = {
    "reasoning": "scripted",
    "model_choice": "flash",
    "complexity_reasoning": "scripted",
    "complexity_score": 1,
}
_USAGE = {"promptTokenCount": 120, "candidatesTokenCount": 8, "totalTokenCount": 128}


class HttpError(NamedTuple):
    status: int
    message: str


class ModelRequest(NamedTuple):
    model: str
    headers: dict[str, str]
    body: Json

    def get_parts(self, role: str | None = None) -> list[Json]:
        turns = [turn for turn in self.body["contents"] if role in (None, turn["role"])]
        return [*turn["parts"] for turn in turns]

    def get_text(self, role: str | None = None) -> str:
        return "\n".join(part["text"] for part in self.get_parts(role) if "text" in part)


# The chunks of a streamed response. A generator can block between chunks.
type Reply = Iterable[Json] | HttpError


def build_chunk(*parts: Json, finish: str | None = None) -> Json:
    candidate: Json = {"content": {"role": "model", "parts": list(parts)}}
    if finish is None:
        return {"candidates": [candidate]}
    return {"candidates": [{**candidate, "finishReason": finish}], "usageMetadata": _USAGE}


def build_text_reply(*texts: str, finish: str | None = "STOP") -> list[Json]:
    *leading, last = texts
    return [
        *(build_chunk({"text": text}) for text in leading),
        build_chunk({"text": last}, finish=finish),
    ]


def build_tool_reply(tool: str, /, **args: Any) -> list[Json]:
    return [build_chunk({"functionCall": {"name": tool, "args": args}}, finish="STOP")]


class ScriptedModel:
    """Responds to each streaming request with the next queued reply, or with `fallback`."""

    def __init__(self) -> None:
        self.requests: list[ModelRequest] = []
        self.fallback: Callable[[ModelRequest], Reply] = lambda request: build_text_reply(
            "Scripted reply."
        )
        self._queued: deque[Reply] = deque()
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def enqueue_replies(self, *replies: Reply) -> None:
        self._queued.extend(replies)

    def get_reply(self, request: ModelRequest) -> Reply:
        self.requests.append(request)
        if not all(any(tool.values()) for tool in request.body.get("tools", [])):
            return HttpError(400, "A tool must declare something.")  # As the real API does.
        return self._queued.popleft() if self._queued else self.fallback(request)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = decode(self.rfile.read(int(self.headers["Content-Length"])))
        model, _, action = self.path.rpartition("/")[2].partition(":")
        if action.startswith("countTokens"):
            self._send_chunked(200, "application/json", [encode({"totalTokens": 120})])
        elif action.startswith("generateContent"):
            routing_chunk = build_chunk({"text": encode(_ROUTING_RESPONSE).decode()}, finish="STOP")
            self._send_chunked(200, "application/json", [encode(routing_chunk)])
        else:
            headers = {name.lower(): value for name, value in self.headers.items()}
            reply = self.server.model.get_reply(ModelRequest(model, headers, body))
            if isinstance(reply, HttpError):
                error = {"error": {"code": reply.status, "message": reply.message}}
                self._send_chunked(reply.status, "application/json", [encode(error)])
            else:
                self._send_chunked(200, "text/event-stream", _encode_events(reply))

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _send_chunked(self, status: int, content_type: str, body_chunks: Iterable[bytes]) -> None:
        with suppress(ConnectionError):  # Gemini disconnects when a turn is cancelled.
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Transfer-Encoding", "chunked")
            self.send_header("Connection", "close")
            self.end_headers()
            for data in chain(body_chunks, [b""]):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def _encode_events(chunks: Iterable[Json]) -> Iterator[bytes]:
    return (b"data: %s\r\n\r\n" % encode(chunk) for chunk in chunks)
