"""The Responses API over a WebSocket. `response.create` requests are processed serially."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from starlette.websockets import WebSocket, WebSocketDisconnect

from acp_clients.gateway.errors import ApiError, build_unsupported_error
from acp_clients.gateway.exchange import Emit
from acp_clients.gateway.schemas import TypeTag, WebSocketEnvelope, parse_object
from acp_clients.gateway.transport import decode_body
from acp_server.jsonrpc.codec import encode
from acp_server.protocol.content import Json, omit_none

_MAX_QUEUED_REQUESTS = 8

type RequestHandler = Callable[[Json, Emit], Awaitable[None]]


async def serve_websocket(socket: WebSocket, handle_request: RequestHandler) -> None:
    await socket.accept()
    send_stream, receive_stream = anyio.create_memory_object_stream[bytes](_MAX_QUEUED_REQUESTS)

    async def process_requests() -> None:
        with suppress(WebSocketDisconnect):
            async for data in receive_stream:
                await _process_request(socket, handle_request, data)

    with send_stream, receive_stream:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(process_requests)
            while (message := await socket.receive())["type"] != "websocket.disconnect":
                await send_stream.send(message.get("bytes") or (message.get("text") or "").encode())
            tasks.cancel_scope.cancel()


async def _process_request(socket: WebSocket, handle_request: RequestHandler, data: bytes) -> None:
    stream_fields: Json = {}

    async def emit(events: list[Json]) -> None:
        for event in events:
            await socket.send_text(encode(event | stream_fields).decode())

    try:
        body = decode_body(data)
        stream_fields = omit_none(stream_id=parse_object(body, WebSocketEnvelope).stream_id)
        if (kind := parse_object(body, TypeTag).type) != "response.create":
            raise build_unsupported_error("type", f"the event {kind!r}")
        await handle_request(body, emit)
    except ApiError as error:
        await emit([{"type": "error", "status": error.status, **error.to_json()}])
