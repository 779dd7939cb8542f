"""The bounds on stored responses, running requests and buffered chunks."""

import pytest

from acp_clients.gateway import chunk_queue
from acp_clients.gateway.cache import LruCache
from acp_clients.gateway.chunk_queue import ChunkQueue
from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.limits import MAX_REQUEST_BYTES, RequestLimiter
from acp_clients.gateway.models import Message
from acp_clients.gateway.response_store import ResponseStore
from acp_clients.gateway.schemas import ResponsesInput


def test_cache_evicts_the_least_recently_used_entry():
    cache = LruCache(25_000)
    cache.put("a", 1, 10_000)
    cache.put("b", 2, 10_000)
    cache.get("a")
    cache.put("c", 3, 10_000)
    assert [cache.get(key) for key in "abc"] == [1, None, 3]


def test_item_reference_resolves_up_to_the_request_limit():
    store, text = ResponseStore(), "x" * 2**20
    output = {"type": "message", "id": "msg_1", "role": "assistant", "content": text}
    store.put_response({"id": "resp_1", "output": [output]}, [])

    references = [{"type": "item_reference", "id": "msg_1"}, {"id": "msg_1"}]
    items = store.resolve_input(ResponsesInput(references))
    assert items == [Message("assistant", [{"text": text}])] * 2
    with pytest.raises(ApiError, match="exceed"):
        store.resolve_input(ResponsesInput(references * 32))
    with pytest.raises(ApiError, match="'msg_2' is not stored"):
        store.resolve_input(ResponsesInput([{"id": "msg_2"}]))


def test_total_size_of_running_requests_is_limited():
    limiter = RequestLimiter(16)
    with limiter.reserve(MAX_REQUEST_BYTES):
        with limiter.reserve(MAX_REQUEST_BYTES), pytest.raises(ApiError, match="in total"):
            limiter.reserve(1).__enter__()
        with limiter.reserve(1), pytest.raises(ApiError, match="stored history"):
            limiter.reserve(MAX_REQUEST_BYTES + 1).__enter__()


async def test_queue_raises_after_the_chunks_that_fit(monkeypatch):
    monkeypatch.setattr(chunk_queue, "MAX_RESPONSE_BYTES", 10)
    queue = ChunkQueue(600)
    queue.put({"a": 1})
    queue.put({"b": 2})
    queue.close()
    assert await queue.take_all(0) == [{"a": 1}]
    with pytest.raises(ApiError, match="exceeds"):
        await queue.take_all(0)


async def test_silent_queue_returns_keepalives_until_its_timeout():
    assert await ChunkQueue(600).take_all(0) == []
    with pytest.raises(ApiError, match="sent nothing"):
        await ChunkQueue(0).take_all(600)
