"""Runs requests on the bridge's model-only methods, through the broker."""

from collections.abc import Awaitable, Callable

import anyio

from acp_clients.gateway.cache import LruCache
from acp_clients.gateway.chunk_queue import ChunkQueue
from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.gemini_errors import convert_error
from acp_clients.gateway.gemini_request import build_gemini_request
from acp_clients.gateway.gemini_response import ChunkConverter
from acp_clients.gateway.limits import RequestLimiter
from acp_clients.gateway.models import CallMetadata, CompletionRequest, Event, Model
from acp_clients.sdk.async_client import AsyncClient
from acp_server.jsonrpc.codec import encode
from acp_server.jsonrpc.errors import RpcError
from acp_server.protocol.content import Json
from acp_server.redaction import Redactor
from acp_server.settings import Settings

_KEEPALIVE_INTERVAL_SECONDS = 10
_MAX_CALL_METADATA_BYTES = 64 * 2**20

type EventConsumer = Callable[[list[Event]], Awaitable[None]]


class GeminiBackend:
    def __init__(
        self, client: AsyncClient, settings: Settings, redactor: Redactor, max_requests: int
    ) -> None:
        self._client = client
        self._settings = settings
        self._redactor = redactor
        self._limiter = RequestLimiter(max_requests)
        self._models: list[Model] = []
        # Keyed by API model and call ID: another model might reject the signature.
        self._call_metadata = LruCache[tuple[str, str], CallMetadata](_MAX_CALL_METADATA_BYTES)

    async def list_models(self) -> list[Model]:
        params = {"extraModels": self._settings.extra_models}
        try:
            result = await self._client.request("_gemini/api_models", params)
        except RpcError as error:
            raise convert_error(error, self._redactor) from None
        models: dict[str, Model] = {}
        for entry in result["models"]:
            model = Model(entry["id"], entry["name"], entry["apiModel"], entry["tokenLimit"])
            models.setdefault(model.id, model)
        self._models = list(models.values())
        return self._models

    async def get_model(self, model_id: str) -> Model:
        """Returns the model whose ID, display name or API model is `model_id`."""
        for should_refresh in (False, True):
            models = await self.list_models() if should_refresh else self._models
            for attribute in ("id", "name", "api_model"):
                for model in models:
                    if getattr(model, attribute) == model_id:
                        return model
        model_ids = ", ".join(model.id for model in self._models)
        message = f"There is no model {model_id!r}. Choose one of: {model_ids}."
        raise ApiError(404, "model_not_found", message, "model")

    async def generate_response(
        self, request: CompletionRequest, consume_events: EventConsumer
    ) -> list[Event]:
        """Passes text events to `consume_events`, and returns the tool calls and the end event.

        `consume_events` gets an empty list after each keepalive interval without output.
        """
        gemini_request = build_gemini_request(
            request,
            lambda call_id: self._call_metadata.get((request.model, call_id)) or CallMetadata(),
        )
        converter = ChunkConverter(request)
        with self._limiter.reserve(len(encode(gemini_request))):
            await self._stream_events(gemini_request, converter, consume_events)
        final_events = converter.finish_response()
        for call_id, metadata in converter.call_metadata.items():
            size_bytes = len(metadata.thought_signature or "")
            self._call_metadata.put((request.model, call_id), metadata, size_bytes)
        return final_events

    async def _stream_events(
        self, gemini_request: Json, converter: ChunkConverter, consume_events: EventConsumer
    ) -> None:
        queue = ChunkQueue(self._settings.silence_timeout_seconds)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._receive_chunks, gemini_request, queue)
                while (chunks := await queue.take_all(_KEEPALIVE_INTERVAL_SECONDS)) is not None:
                    events = [*converter.convert_chunk(chunk) for chunk in chunks]
                    if events or not chunks:
                        await consume_events(events)
        except* ApiError as errors:
            raise errors.exceptions[0] from None

    async def _receive_chunks(self, gemini_request: Json, queue: ChunkQueue) -> None:
        try:
            await self._client.request_stream(
                "_gemini/generate",
                {"request": gemini_request},
                lambda params: queue.put(params["chunk"]),
            )
        except RpcError as error:
            queue.close(convert_error(error, self._redactor))
        else:
            queue.close()
