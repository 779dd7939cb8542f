"""An asynchronous ACP client, for front ends that have concurrent requests."""

import socket
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import Any, Protocol

import anyio
import anyio.to_thread
from anyio.abc import ByteStream, SocketStream

from acp_clients.sdk.connection import connect
from acp_clients.sdk.messages import (
    build_initialize_params,
    build_open_params,
    parse_session_update,
)
from acp_clients.sdk.session import OpenMode, Session
from acp_server.jsonrpc.connection import Handler, JsonRpcConnection, Request
from acp_server.jsonrpc.errors import NOT_FOUND, RpcError
from acp_server.protocol.content import Json

type AsyncSession = Session[Awaitable[Any]]


class SessionHandler(Protocol):
    def handle_update(self, update: Json) -> None:
        """Receives the session's updates and turn markers."""

    async def handle_request(self, method: str, params: Json) -> Any:
        """Serves a request for the session. Cancelled if another client responds first."""


class AsyncClient(Handler):
    def __init__(self, stream: ByteStream) -> None:
        self.closed = anyio.Event()
        self._connection = JsonRpcConnection(stream, self)
        self._handlers: dict[str, SessionHandler] = {}
        self._pending_open_count = 0
        self._buffered_updates: dict[str, list[Json]] = {}

    async def process_messages(self) -> None:
        """Reads and writes messages until the connection closes."""
        await self._connection.run()

    def close(self) -> None:
        self._connection.close()

    def request(self, method: str, params: Json | None = None) -> Awaitable[Any]:
        """Returns the result or raises `RpcError`. Cancelling the caller cancels the request."""
        return self._connection.request(method, params or {})

    def notify(self, method: str, params: Json) -> None:
        self._connection.notify(method, params)

    async def open_session(
        self,
        mode: OpenMode,
        handler: SessionHandler,
        cwd: str,
        session_id: str | None = None,
        extra_params: Json | None = None,
    ) -> AsyncSession:
        """Opens a session and routes its updates and requests to `handler`."""
        if session_id and mode != "fork":
            self._handlers[session_id] = handler
        params = build_open_params(cwd, session_id, extra_params)
        self._pending_open_count += 1
        try:
            response = await self.request(f"session/{mode}", params)
            session: AsyncSession = Session(self, params | response)
            self._handlers[session.id] = handler
            for update in self._buffered_updates.pop(session.id, []):
                handler.handle_update(update)
        finally:
            self._pending_open_count -= 1
            if not self._pending_open_count:
                self._buffered_updates.clear()
        return session

    async def close_session(self, session: AsyncSession, *, delete: bool = False) -> None:
        """Unregisters the handler of `session`, then closes or deletes the session."""
        self._handlers.pop(session.id, None)
        await (session.delete() if delete else session.close())

    def on_notification(self, method: str, params: Json) -> None:
        if update := parse_session_update(method, params):
            if handler := self._handlers.get(params["sessionId"]):
                handler.handle_update(update)
            elif self._pending_open_count:
                # The response that carries this session's ID has not been processed yet.
                self._buffered_updates.setdefault(params["sessionId"], []).append(update)

    async def on_request(self, request: Request) -> Any:
        if handler := self._handlers.get(request.params.get("sessionId", "")):
            return await handler.handle_request(request.method, request.params)
        raise RpcError("The session has been closed.", NOT_FOUND)

    def on_eof(self) -> None:
        self.closed.set()


@asynccontextmanager
async def open_async_client(
    name: str, args: list[str], capabilities: Json | None = None
) -> AsyncIterator[AsyncClient]:
    """Connects with the broker flags `args`, and yields the initialized client."""
    connection = await anyio.to_thread.run_sync(connect, args)
    client = AsyncClient(await SocketStream.from_socket(socket.socket(fileno=connection.detach())))
    failure = None
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(client.process_messages)
        try:
            await client.request("initialize", build_initialize_params(name, None, capabilities))
            yield client
        except RpcError as error:
            failure = error  # Raised outside the task group, which would wrap it.
        client.close()
    if failure:
        raise failure
