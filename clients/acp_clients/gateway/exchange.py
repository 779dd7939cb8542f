"""One request and its response, independent of the transport."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

import anyio
from starlette.types import Receive, Scope, Send

from acp_clients.gateway.conversation_pool import ConversationPool
from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.models import CompletionRequest, Event, Item, ResponseEnd, ResponseWriter
from acp_clients.gateway.transport import build_json_response, encode_server_event
from acp_server.protocol.content import Json

# Codex's idle timeout ignores SSE comments, so keepalives are real events.
_KEEPALIVE_INTERVAL_SECONDS = 10
_STREAM_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]

type Emit = Callable[[list[Json]], Awaitable[None]]


class Exchange(NamedTuple):
    conversations: ConversationPool
    request: CompletionRequest
    writer: ResponseWriter
    on_output: Callable[[list[Item]], None] = lambda output: None

    async def stream_response(self, emit: Emit) -> None:
        """Emits the events. An error before the first is raised, to become the HTTP status."""
        has_started = False

        async def emit_events(events: list[Event]) -> None:
            nonlocal has_started
            start_events, has_started = (
                [] if has_started else self.writer.build_start_events(),
                True,
            )
            written = [*self.writer.write_event(event) for event in events]
            await emit(start_events + written or self.writer.build_keepalive_events())

        try:
            await self._run(emit_events)
        except ApiError as error:
            if not has_started:
                raise
            await emit(self.writer.write_error(error))

    async def collect_response(self) -> Json:
        async def write_events(events: list[Event]) -> None:
            for event in events:
                self.writer.write_event(event)

        await self._run(write_events)
        return self.writer.build_response()

    async def _run(self, consume_events: Callable[[list[Event]], Awaitable[None]]) -> None:
        async with self.conversations.acquire(self.request) as conversation:
            while True:
                events: list[Event] = []
                with anyio.move_on_after(_KEEPALIVE_INTERVAL_SECONDS):
                    events = await conversation.receive_events()
                if events and isinstance(events[-1], ResponseEnd):
                    break
                await consume_events(events)
        # Store the output first: the next request can immediately follow the last event.
        self.on_output(conversation.output)
        await consume_events(events)


class ExchangeResponse:
    """An ASGI response that is cancelled when the caller disconnects."""

    def __init__(self, exchange: Exchange, *, is_streaming: bool, trailer: bytes = b"") -> None:
        self._exchange = exchange
        self._is_streaming = is_streaming
        self._trailer = trailer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with anyio.create_task_group() as tasks:

            async def cancel_on_disconnect() -> None:
                await receive()  # The body has been read, so this is `http.disconnect`.
                tasks.cancel_scope.cancel()

            tasks.start_soon(cancel_on_disconnect)
            try:
                if self._is_streaming:
                    await self._send_stream(send)
                else:
                    await build_json_response(await self._exchange.collect_response())(
                        scope, receive, send
                    )
            except ApiError as error:
                await build_json_response(error.to_json(), error.status)(scope, receive, send)
            tasks.cancel_scope.cancel()

    async def _send_stream(self, send: Send) -> None:
        pending_start_messages = [
            {"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS}
        ]

        async def emit(events: list[Json]) -> None:
            if pending_start_messages:
                await send(pending_start_messages.pop())
            body = b"".join(map(encode_server_event, events))
            await send({"type": "http.response.body", "body": body, "more_body": True})

        await self._exchange.stream_response(emit)
        await send({"type": "http.response.body", "body": self._trailer})
