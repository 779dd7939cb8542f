"""Permission requests and elicitations go to all clients. The first valid response counts."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

import anyio
from anyio.abc import TaskGroup

from acp_server.concurrency import Future
from acp_server.jsonrpc.errors import ConnectionClosedError, RpcError
from acp_server.protocol.child_sessions import remove_session_content
from acp_server.protocol.content import Json, build_cancelled_permission, get_nested
from acp_server.sessions.client import Client
from acp_server.sessions.elicitation import build_cancelled_elicitation, request_elicitation
from acp_server.sessions.subscribers import SubscriberSet


@dataclass(eq=False)
class _PendingRequest:
    # Returns None if the client has no valid response.
    ask_client: Callable[[Client], Awaitable[Json | None]]
    cancelled_response: Json
    tasks: TaskGroup
    response: Future[Json] = field(default_factory=Future)
    # Cancelling a scope withdraws the request from that client.
    scopes: dict[Client, anyio.CancelScope] = field(default_factory=dict)


async def _request_permission(params: Json, client: Client) -> Json | None:
    if not client.context.has_capability("subagents"):
        params = {**params, "toolCall": remove_session_content(params.get("toolCall") or {})}
    response = await client.connection.send_request("session/request_permission", params)
    option_ids = [option.get("optionId") for option in params.get("options", [])]
    is_cancelled = get_nested(response, "outcome", "outcome") == "cancelled"
    is_valid = is_cancelled or get_nested(response, "outcome", "optionId") in option_ids
    return response if is_valid else None


class PermissionRequests:
    def __init__(
        self, session_id: str, subscribers: SubscriberSet, on_change: Callable[[], None]
    ) -> None:
        self._session_id = session_id
        self._subscribers = subscribers
        self._on_change = on_change
        self._requests: list[_PendingRequest] = []

    @property
    def is_waiting(self) -> bool:
        return any(not request.response.is_done for request in self._requests)

    async def ask_clients(self, params: Json, child_id: str | None = None) -> Json:
        """Returns the response to a permission request of the session, or of its child."""
        ask_client = partial(self._ask_client, _request_permission, params, child_id)
        return await self._wait_for_response(ask_client, build_cancelled_permission())

    async def elicit_from_clients(self, params: Json, child_id: str | None = None) -> Json:
        """Returns the response to an elicitation."""
        ask_client = partial(self._ask_client, request_elicitation, params, child_id)
        return await self._wait_for_response(ask_client, build_cancelled_elicitation())

    async def _ask_client(
        self,
        send_request: Callable[[Json, Client], Awaitable[Json | None]],
        params: Json,
        child_id: str | None,
        client: Client,
    ) -> Json | None:
        knows_child = child_id and client.context.has_capability("subagents")
        session_id = child_id if knows_child else self._session_id
        return await send_request({**params, "sessionId": session_id}, client)

    async def _wait_for_response(
        self, ask_client: Callable[[Client], Awaitable[Json | None]], cancelled_response: Json
    ) -> Json:
        """Clients that attach meanwhile are asked too."""
        async with anyio.create_task_group() as tasks:
            request = _PendingRequest(ask_client, cancelled_response, tasks)
            self._requests.append(request)
            try:
                self._on_change()
                for subscriber in self._subscribers.list_active():
                    self._send_request(request, subscriber.client)
                await request.response.wait()
            finally:
                self._requests.remove(request)
                self._on_change()
                tasks.cancel_scope.cancel()
        return await request.response.get_result()

    def add_client(self, client: Client) -> None:
        for request in self._requests:
            self._send_request(request, client)

    def remove_client(self, client: Client) -> None:
        for request in self._requests:
            if scope := request.scopes.pop(client, None):
                scope.cancel()

    def cancel_all(self) -> None:
        for request in self._requests:
            request.response.resolve(request.cancelled_response)

    def _send_request(self, request: _PendingRequest, client: Client) -> None:
        if client not in request.scopes and not request.response.is_done:
            scope = request.scopes[client] = anyio.CancelScope()
            request.tasks.start_soon(self._collect_response, request, client, scope)

    async def _collect_response(
        self, request: _PendingRequest, client: Client, scope: anyio.CancelScope
    ) -> None:
        if scope.cancel_called:
            return
        with scope:
            try:
                response = await request.ask_client(client)
            except ConnectionClosedError:
                return  # A lingering turn waits for the next client.
            except RpcError:
                response = None
            request.scopes.pop(client, None)
            if response is not None:
                request.response.resolve(response)
            elif not request.scopes:
                request.response.resolve(request.cancelled_response)
