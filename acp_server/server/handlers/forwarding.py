"""Passes a client's extension methods to its agent."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from acp_server.errors import InvalidInputError
from acp_server.processes.agent_connection import AgentConnection
from acp_server.protocol.content import Json
from acp_server.server.call import Call
from acp_server.server.params import PromptParams, SessionParams, parse_params
from acp_server.sessions.turn_events import build_user_message

_STEERING_METHOD = "_session/steering"


async def forward_request(call: Call) -> Any:
    if call.request.method == _STEERING_METHOD:
        return await _steer_turn(call, parse_params(call.request.params, PromptParams))
    return await _send_request(call)


async def _steer_turn(call: Call, params: PromptParams) -> Any:
    """Stores and shows the prompt once the agent has accepted it for the running turn."""
    session, _ = call.get_attachment(params.session_id)
    if session.turns.get_running() is None:
        raise InvalidInputError("No turn is running. Send the text with session/prompt.")
    response = await _send_request(call)
    for update in build_user_message(call.request.params["prompt"]):
        session.emit_update(update)
    await call.broker.services.store.flush()
    return response


async def _send_request(call: Call) -> Any:
    async with _resolve_target(call) as (agent, params):
        return await agent.forward_request(
            call.request.method, params, call.client.connection.send_notification
        )


async def forward_notification(call: Call) -> None:
    async with _resolve_target(call) as (agent, params):
        await agent.send_notification(call.request.method, params)


@asynccontextmanager
async def _resolve_target(call: Call) -> AsyncIterator[tuple[AgentConnection, Json]]:
    """Yields the process of the named session or of the client's directory, and the parameters."""
    params, client = call.request.params, call.client
    if "sessionId" in params:
        session, _ = call.get_attachment(parse_params(params, SessionParams).session_id)
        agent = await session.binding.get_agent()
        yield agent, {**params, "sessionId": session.driver.agent_session_id}
    else:
        launch = await client.agent.get_launch_spec(client.context)
        async with call.broker.services.pool.borrow(launch, client.context.settings) as agent:
            await client.agent.prepare_process(client.context, agent)
            yield agent, params
