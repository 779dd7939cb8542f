"""Serves an agent's requests: by the session's clients, or in the daemon."""

from typing import Any

import anyio

from acp_server.agents.interface import Agent
from acp_server.errors import BrokerError, RequestCancelledError
from acp_server.jsonrpc.errors import MethodNotFoundError
from acp_server.protocol.content import Json, build_cancelled_permission, get_nested
from acp_server.sessions.agent_events import AgentEvents
from acp_server.sessions.commit_gate import CommitGate
from acp_server.sessions.elicitation import ELICITATION_METHOD, build_cancelled_elicitation
from acp_server.sessions.permissions import PermissionRequests
from acp_server.sessions.session_files import FILE_METHODS, WRITE_METHOD, SessionFiles
from acp_server.sessions.subscribers import SubscriberSet
from acp_server.sessions.terminal_content import remove_terminals
from acp_server.sessions.terminals import CREATE_METHOD, SessionTerminals
from acp_server.sessions.turn_queue import Turn, TurnPhase, TurnQueue

_REQUEST_PERMISSION = "session/request_permission"


class AgentRequests:
    def __init__(
        self,
        session_id: str,
        agent: Agent,
        files: SessionFiles,
        terminals: SessionTerminals,
        events: AgentEvents,
        turns: TurnQueue,
        subscribers: SubscriberSet,
        gate: CommitGate,
        permissions: PermissionRequests,
    ) -> None:
        self._session_id = session_id
        self._agent = agent
        self._files = files
        self._terminals = terminals
        self._events = events
        self._turns = turns
        self._subscribers = subscribers
        self._gate = gate
        self._permissions = permissions

    async def serve(self, method: str, params: Json) -> Any:
        """A request that is open when its turn ends is answered at once, so the agent can stop."""
        child_id = self._events.get_child_id(params)
        params = {**params, "sessionId": self._session_id}
        turn = self._turns.get_running()
        if method.startswith("terminal/") and method != CREATE_METHOD:
            return await self._terminals.serve(method, params)  # A command may outlive its turn.
        if not (turn or self._agent.has_bridge or self._turns.was_interrupted):
            return await self._dispatch(method, params, None, child_id)  # For background work.
        if turn:
            response: list[Any] = []
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(_cancel_at_turn_end, turn, tasks.cancel_scope)
                    response.append(await self._dispatch(method, params, turn, child_id))
                    tasks.cancel_scope.cancel()
            except* BrokerError as group:
                raise group.exceptions[0] from None
            if response:
                return response[0]
        if method == _REQUEST_PERMISSION:
            return build_cancelled_permission()
        if method == ELICITATION_METHOD:
            return build_cancelled_elicitation()
        if turn or method in (WRITE_METHOD, CREATE_METHOD):
            raise RequestCancelledError(f"The turn has ended, so {method} was not completed.")
        return await self._dispatch(method, params, None, child_id)

    async def _dispatch(
        self, method: str, params: Json, turn: Turn | None, child_id: str | None
    ) -> Any:
        if method == CREATE_METHOD:
            self._files.expect_changes()
            return await self._terminals.serve(method, params)
        await self._gate.flush()  # A client must have seen the tool call that a request is about.
        if method == _REQUEST_PERMISSION:
            if content := get_nested(params, "toolCall", "content"):
                params["toolCall"] = {**params["toolCall"], "content": remove_terminals(content)}
            return await self._permissions.ask_clients(params, child_id)
        if method == ELICITATION_METHOD:
            if "elicitationId" in params:
                self._events.elicitation_ids.add(params["elicitationId"])
            return await self._permissions.elicit_from_clients(params, child_id)
        client = self._subscribers.choose_client(turn.sender.client if turn else None)
        if method in FILE_METHODS:
            return await self._files.serve(method, params, client)
        if client is None or not method.startswith("_"):
            raise MethodNotFoundError(method)
        return await client.connection.send_request(method, params)


async def _cancel_at_turn_end(turn: Turn, scope: anyio.CancelScope) -> None:
    await turn.phase.wait_until_in(TurnPhase.STOPPING, TurnPhase.FINISHED)
    scope.cancel()
