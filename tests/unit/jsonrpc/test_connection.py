import asyncio

import pytest

from acp_server.errors import InvalidInputError
from acp_server.jsonrpc.connection import Handler, JsonRpcConnection
from acp_server.jsonrpc.errors import ConnectionClosedError, RpcError
from tests.support.editor import expect_error
from tests.support.fakes import FakePeer, run_ready_tasks


class RecordingHandler(Handler):
    def __init__(self):
        self.notifications = []
        self.has_capacity = asyncio.Event()
        self.has_capacity.set()

    async def on_request(self, request):
        if request.method == "hold":
            await asyncio.Event().wait()
        if request.method == "invalid":
            raise InvalidInputError("x is missing.", {"field": "x"})
        return request.params["value"]

    def on_notification(self, method, params):
        self.notifications.append(method)

    async def wait_for_capacity(self):
        await self.has_capacity.wait()


@pytest.fixture
def peer():
    return FakePeer()


@pytest.fixture
def handler():
    return RecordingHandler()


@pytest.fixture
async def connection(peer, handler):
    connection = JsonRpcConnection(peer.stream, handler, max_backlog_bytes=1000)
    task = asyncio.create_task(connection.run())
    yield connection
    connection.close()
    await task


async def test_a_waiting_request_delays_no_other_and_can_be_cancelled(peer, connection):
    pending = peer.request("hold")
    assert await peer.request("echo", {"value": 1}) == 1

    for _ in range(2):
        peer.notify("$/cancel_request", {"requestId": pending.request_id})

    assert (await expect_error(pending)).code == -32800
    assert await peer.request("echo", {"value": 2}) == 2
    assert set(peer.response_counts.values()) == {1}


async def test_an_exception_becomes_an_error_response(peer, connection):
    error = await expect_error(peer.request("invalid"))
    assert (error.code, error.message, error.data) == (-32602, "x is missing.", {"field": "x"})
    error = await expect_error(peer.request("echo"))
    assert (error.code, error.message) == (-32603, "KeyError: 'value'")


async def test_responses_are_matched_by_id(peer, connection):
    first, second = (asyncio.create_task(connection.send_request(name, {})) for name in "ab")
    peer.respond(await peer.wait_for_message("b"), "second")
    request_id = (await peer.wait_for_message("a"))["id"]
    peer.send_message(id=request_id, error={"code": 7, "message": "Failed"})

    assert await second == "second"
    with pytest.raises(RpcError, match="Failed"):
        await first


async def test_cancelling_a_request_notifies_the_peer(peer, connection):
    task = asyncio.create_task(connection.send_request("ask", {}))
    request = await peer.wait_for_message("ask")

    task.cancel()

    assert (await peer.wait_for_message("$/cancel_request"))["params"] == {
        "requestId": request["id"]
    }


async def test_a_disconnect_fails_open_and_later_requests(peer, connection):
    _, response = connection.start_request("ask", {})
    peer.disconnect()
    for request in (response.get_result(), connection.send_request("ask", {})):
        with pytest.raises(ConnectionClosedError):
            await request


async def test_a_peer_that_exceeds_the_backlog_is_dropped(peer, connection):
    peer.stream.is_writable.clear()
    for _ in range(30):
        connection.send_notification("note", {"text": "x" * 100})
    await run_ready_tasks()
    assert peer.stream.is_closed


async def test_nothing_is_read_while_the_handler_has_no_capacity(peer, handler, connection):
    handler.has_capacity.clear()
    for method in ("first", "second"):
        peer.notify(method, {})
    await run_ready_tasks()
    assert "second" not in handler.notifications

    handler.has_capacity.set()
    await run_ready_tasks()
    assert handler.notifications == ["first", "second"]
