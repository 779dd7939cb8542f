"""The gateway's HTTP routes."""

from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from acp_clients.gateway import mcp_server, request_parser, websocket
from acp_clients.gateway.auth import MCP_PATH, get_bearer_token
from acp_clients.gateway.completions import CompletionsWriter
from acp_clients.gateway.conversation_pool import ConversationPool
from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.exchange import Emit, Exchange, ExchangeResponse
from acp_clients.gateway.item_parser import parse_responses_input
from acp_clients.gateway.models import Item, ResponseEnd, Usage
from acp_clients.gateway.response_store import ResponseStore
from acp_clients.gateway.responses import ResponsesWriter
from acp_clients.gateway.schemas import CommonBody, ResponsesInput, parse_object
from acp_clients.gateway.transport import build_json_response, read_json
from acp_server.protocol.content import Json


class Routes:
    def __init__(self, pool: ConversationPool) -> None:
        self._pool = pool
        self._response_store = ResponseStore()

    def create_app(self) -> Starlette:
        return Starlette(
            routes=[
                Route("/v1/models", self._list_models),
                Route("/v1/models/{id}", self._get_model),
                Route("/v1/responses", self._create_response, methods=["POST"]),
                WebSocketRoute("/v1/responses", self._serve_websocket),
                Route("/v1/chat/completions", self._create_completion, methods=["POST"]),
                Route(MCP_PATH, self._handle_mcp_request, methods=["POST"]),
            ],
            exception_handlers=dict.fromkeys(
                (ApiError, HTTPException, ClientDisconnect), _handle_error
            ),
        )

    async def _list_models(self, request: Request) -> Response:
        models = [_format_model(model) for model in await self._pool.list_models()]
        return build_json_response({"object": "list", "data": models})

    async def _get_model(self, request: Request) -> Response:
        return build_json_response(
            _format_model(await self._pool.get_model(request.path_params["id"]))
        )

    async def _create_response(self, request: Request) -> Any:
        body = await read_json(request)
        options = parse_object(body, ResponsesInput)
        items = self._resolve_input(options)
        exchange = self._create_exchange(body, items, should_store=options.store is not False)
        return ExchangeResponse(exchange, is_streaming=bool(options.stream))

    async def _create_completion(self, request: Request) -> Any:
        body = await read_json(request)
        completion_request = request_parser.parse_completions_request(body)
        exchange = Exchange(self._pool, completion_request, CompletionsWriter(body))
        is_streaming = bool(parse_object(body, CommonBody).stream)
        return ExchangeResponse(exchange, is_streaming=is_streaming, trailer=b"data: [DONE]\n\n")

    async def _serve_websocket(self, socket: WebSocket) -> None:
        await websocket.serve_websocket(socket, self._handle_websocket_request)

    async def _handle_websocket_request(self, body: Json, emit: Emit) -> None:
        """Handles `response.create`. WebSocket responses are stored regardless of `store`."""
        options = parse_object(body, ResponsesInput)
        items = self._resolve_input(options)
        if options.generate is not False:
            await self._create_exchange(body, items, should_store=True).stream_response(emit)
            return
        writer = ResponsesWriter(body)  # `generate: false` only stores the input.
        self._response_store.put_items(writer.id, items)
        await emit(writer.build_start_events() + writer.write_event(ResponseEnd("stop", Usage())))

    async def _handle_mcp_request(self, request: Request) -> Response:
        conversation = self._pool.conversations_by_secret.get(get_bearer_token(request))
        if conversation is None:
            raise ApiError(403, "no_conversation", "This endpoint is reserved for Gemini CLI.")
        return await mcp_server.handle_mcp_request(request, conversation)

    def _create_exchange(self, body: Json, items: list[Item], *, should_store: bool) -> Exchange:
        writer = ResponsesWriter(body)

        def store_output(output: list[Item]) -> None:
            if should_store:
                self._response_store.put_items(writer.id, items + output)

        return Exchange(
            self._pool, request_parser.parse_responses_request(body, items), writer, store_output
        )

    def _resolve_input(self, options: ResponsesInput) -> list[Item]:
        previous_items = self._response_store.get_items(options.previous_response_id)
        return previous_items + parse_responses_input(options.input)


def _format_model(model: Json) -> Json:
    return {"id": model["id"], "object": "model", "created": 0, "owned_by": "google"}


async def _handle_error(request: Request, error: Exception) -> Response:
    if not isinstance(error, ApiError):
        message = f"Unknown route: {request.method} {request.url.path}."
        error = ApiError(getattr(error, "status_code", 400), "unknown_url", message)
    return build_json_response(error.to_json(), error.status)
