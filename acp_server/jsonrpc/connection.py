"""One end of a JSON-RPC 2.0 connection."""

import itertools
import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import anyio
import anyio.lowlevel
from anyio.abc import ByteStream, TaskGroup

from acp_server.concurrency import Future
from acp_server.errors import BrokerError
from acp_server.jsonrpc import errors
from acp_server.jsonrpc.codec import decode, encode_line
from acp_server.jsonrpc.errors import ConnectionClosedError, MethodNotFoundError, RpcError
from acp_server.jsonrpc.framing import MAX_MESSAGE_BYTES, LineFramer, OversizedLine
from acp_server.jsonrpc.send_queue import SendQueue
from acp_server.protocol.content import Json

log = logging.getLogger(__name__)

type RequestId = int | str | None
# Called with "to" or "from", and the message.
type Tracer = Callable[[str, Json], None]

_CANCEL_REQUEST = "$/cancel_request"
_READ_BYTES = 256 * 1024
# `printf ... | gemini-broker --acp` closes the input long before it stops reading the output.
_RESPONSE_TIMEOUT_AFTER_EOF_SECONDS = 10
_READ_TIMEOUT_AFTER_BROKEN_PIPE_SECONDS = 0.5
_LEADING_ID = re.compile(rb'\s*\{[^{]*?"id"\s*:\s*(-?\d+|"[\w .:-]*")\s*,')


@dataclass
class Request:
    method: str
    params: Json
    # Run directly after a successful response has been queued.
    after_response: list[Callable[[], None]] = field(default_factory=list)
    id: RequestId = None


class Handler:
    """Receives a connection's incoming messages. The defaults serve no method."""

    async def on_request(self, request: Request) -> Any:
        """Runs in its own task, up to its first `await` before the next message is read."""
        raise MethodNotFoundError(request.method)

    def on_notification(self, method: str, params: Json) -> None:
        pass

    def merge_messages(self, messages: Iterable[Json]) -> Iterable[Json]:
        """Returns the messages to dispatch in place of the valid `messages` of one read."""
        return messages

    async def wait_for_capacity(self) -> None:
        """Awaited before each read, so that a handler can slow its peer."""

    def on_invalid_line(self, line: bytes) -> bool:
        """Returns True to suppress the error response for a line that is not a message."""
        return False

    def on_eof(self) -> None:
        pass


class JsonRpcConnection:
    def __init__(
        self,
        stream: ByteStream,
        handler: Handler,
        *,
        max_backlog_bytes: int = 2 * MAX_MESSAGE_BYTES,
        tracer: Tracer | None = None,
    ) -> None:
        self.max_backlog_bytes = max_backlog_bytes
        self._stream = stream
        self._handler = handler
        self._tracer = tracer
        self._send_queue = SendQueue(max_backlog_bytes)
        self._request_ids = itertools.count(1)
        self._pending_responses: dict[RequestId, Future[Any]] = {}
        self._request_scopes: dict[RequestId, anyio.CancelScope] = {}
        self._scope = anyio.CancelScope()
        self._is_at_eof = False

    def send_notification(self, method: str, params: Json) -> None:
        self.send_line(self.encode_notification(method, params))

    def encode_notification(self, method: str, params: Json) -> bytes:
        """Returns the line for a later `send_line`."""
        return self._encode({"method": method, "params": params})

    def send_line(self, line: bytes) -> None:
        if not self._send_queue.put_line(line) and not self._scope.cancel_called:
            log.warning("Dropping a peer with over %d unread bytes", self.max_backlog_bytes)
            self.close()

    def start_request(self, method: str, params: Json) -> tuple[int, Future[Any]]:
        """Sends a request, and returns its id and the future of its result."""
        request_id = next(self._request_ids)
        response = Future[Any]()
        if self._is_at_eof:
            response.fail(ConnectionClosedError("The connection is closed."))
        else:
            self._pending_responses[request_id] = response
            self.send_line(self._encode({"id": request_id, "method": method, "params": params}))
        return request_id, response

    async def send_request(self, method: str, params: Json) -> Any:
        """Returns the result. Cancelling the calling task sends `$/cancel_request`."""
        request_id, response = self.start_request(method, params)
        try:
            return await response.get_result()
        finally:
            if self._pending_responses.pop(request_id, None):
                self.send_notification(_CANCEL_REQUEST, {"requestId": request_id})

    async def drain(self) -> None:
        await self._send_queue.drain()

    def close(self) -> None:
        self._scope.cancel()

    async def run(self) -> None:
        """Serves until the peer disconnects or exceeds the backlog, or `close` is called."""
        async with self._stream:
            with self._scope:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._write_messages)
                    async with anyio.create_task_group() as request_tasks:
                        try:
                            await self._read_messages(request_tasks)
                        finally:
                            self._handle_eof()
                        self._close_after(_RESPONSE_TIMEOUT_AFTER_EOF_SECONDS)
                    await self.drain()
                    self.close()

    def _close_after(self, seconds: float) -> None:
        self._scope.deadline = min(self._scope.deadline, anyio.current_time() + seconds)

    async def _write_messages(self) -> None:
        await self._send_queue.write_to(self._stream)
        # What the peer wrote before it disconnected may still be unread.
        self._close_after(_READ_TIMEOUT_AFTER_BROKEN_PIPE_SECONDS)

    async def _read_messages(self, request_tasks: TaskGroup) -> None:
        framer = LineFramer()
        is_at_eof = False
        while not is_at_eof:
            await self._handler.wait_for_capacity()
            try:
                data = await self._stream.receive(_READ_BYTES)
            except anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError:
                data, is_at_eof = b"\n", True
            await self._dispatch_lines(framer.split_lines(data), request_tasks)

    async def _dispatch_lines(
        self, lines: Iterable[bytes | OversizedLine], request_tasks: TaskGroup
    ) -> None:
        """A function of its own, so that no variable holds a large message during the next read."""
        for message in self._handler.merge_messages(filter(None, map(self._parse_line, lines))):
            if request := self._dispatch_message(message):
                request_tasks.start_soon(self._serve_request, *request)
                # Lets the handler start, so that a cancel cannot overtake its prompt.
                await anyio.lowlevel.checkpoint()

    def _handle_eof(self) -> None:
        self._is_at_eof = True
        for response in self._pending_responses.values():
            response.fail(ConnectionClosedError("The connection closed before the response."))
        self._pending_responses.clear()
        self._handler.on_eof()

    def _parse_line(self, line: bytes | OversizedLine) -> Json | None:
        """Returns the line's message, or None after rejecting the line."""
        if isinstance(line, OversizedLine):
            self._reject_oversized_line(line.head)
            return None
        try:
            message: Json = decode(line)
        except ValueError as error:
            self._reject_line(line, None, RpcError(f"Not JSON: {error}", errors.PARSE_ERROR))
            return None
        if problem := _validate_envelope(message):
            message_id = message.get("id") if isinstance(message, dict) else None
            rejection = RpcError(f"Invalid request: {problem}.", errors.INVALID_REQUEST)
            self._reject_line(line, message_id if _is_request_id(message_id) else None, rejection)
            return None
        if self._tracer:
            self._tracer("from", message)
        return message

    def _dispatch_message(self, message: Json) -> tuple[RequestId, Request] | None:
        """Returns `message` as a request, or handles any other kind of message."""
        if "method" not in message:
            self._dispatch_response(message)
            return None
        params = message.get("params")
        if params is None:
            params = {}
        if "id" not in message:
            if isinstance(params, dict):
                self._dispatch_notification(message["method"], params)
        elif isinstance(params, dict):
            return message["id"], Request(message["method"], params, id=message["id"])
        else:
            self._send_error(message["id"], errors.InvalidParamsError("params must be an object."))
        return None

    def _dispatch_response(self, message: Json) -> None:
        if response := self._pending_responses.pop(message["id"], None):
            if message.get("error") is not None:
                response.fail(RpcError.from_wire(message["error"]))
            else:
                response.resolve(message.get("result"))

    def _dispatch_notification(self, method: str, params: Json) -> None:
        if method == _CANCEL_REQUEST:
            request_id = params.get("requestId")
            if _is_request_id(request_id) and (scope := self._request_scopes.get(request_id)):
                scope.cancel()
            return
        try:
            self._handler.on_notification(method, params)
        except Exception:
            log.exception("The notification %r failed", method[:100])

    async def _serve_request(self, request_id: RequestId, request: Request) -> None:
        with anyio.CancelScope() as scope:
            self._request_scopes[request_id] = scope
            try:
                result = await self._handler.on_request(request)
            except Exception as error:
                if not isinstance(error, BrokerError):
                    log.exception("The request %r failed", request.method[:100])
                self._send_error(request_id, errors.to_rpc_error(error))
            else:
                self.send_line(self._encode({"id": request_id, "result": result}))
                for callback in request.after_response:
                    callback()
            finally:
                self._request_scopes.pop(request_id, None)
        if scope.cancelled_caught:
            self._send_error(request_id, RpcError("Request cancelled.", errors.REQUEST_CANCELLED))

    def _reject_oversized_line(self, head: bytes) -> None:
        megabytes = MAX_MESSAGE_BYTES // 2**20
        error = RpcError(f"A message is over the limit of {megabytes} MB.", errors.INVALID_REQUEST)
        match = _LEADING_ID.match(head)
        message_id = match and (match[1][1:-1].decode() if b'"' in match[1] else int(match[1]))
        is_response = b'"result"' in head and b'"method"' not in head
        if is_response and (response := self._pending_responses.pop(message_id, None)):
            response.fail(error)
        else:
            self._send_error(message_id, error)

    def _reject_line(self, line: bytes, request_id: RequestId, error: RpcError) -> None:
        if not self._handler.on_invalid_line(line):
            self._send_error(request_id, error)

    def _send_error(self, request_id: RequestId, error: RpcError) -> None:
        self.send_line(self._encode({"id": request_id, "error": error.to_wire()}))

    def _encode(self, fields: Json) -> bytes:
        message = {"jsonrpc": "2.0", **fields}
        if self._tracer:
            self._tracer("to", message)
        return encode_line(message)


def _is_request_id(value: Any) -> bool:
    return value is None or type(value) in (int, str)


def _validate_envelope(message: Any) -> str | None:
    """Returns what is wrong with `message` as a JSON-RPC message, if anything."""
    if not isinstance(message, dict):
        return "a message must be one JSON object"
    if message.get("jsonrpc") != "2.0":
        return 'jsonrpc must be "2.0"'
    if not _is_request_id(message.get("id")):
        return "id must be a string or an integer"
    if "method" in message:
        return None if isinstance(message["method"], str) else "method must be a string"
    if "id" in message and ("result" in message or "error" in message):
        return None
    return "method is missing"
