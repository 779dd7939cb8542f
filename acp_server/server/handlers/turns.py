"""The methods that prompt an open session or change its options."""

from acp_server.concurrency import start_supervised
from acp_server.protocol.config_options import MODE, MODEL
from acp_server.protocol.content import Json
from acp_server.server.call import Call
from acp_server.server.params import (
    AnySessionParams,
    PromptParams,
    SessionParams,
    SetConfigOptionParams,
    SetModelParams,
    SetModeParams,
)
from acp_server.sessions.session import Session
from acp_server.sessions.turn_queue import Turn

_OPTION_FIELDS = ("configId", "value", "type", "modelId", "modeId")


async def run_prompt(call: Call, params: PromptParams) -> Json:
    session, subscriber = call.get_attachment(params.session_id)
    linger_seconds = (params.extension and params.extension.linger_seconds) or 0
    turn = Turn(subscriber, call.request.params, linger_seconds)
    session.submit_turn(turn)
    try:
        return await turn.response.get_result()
    finally:
        if not turn.response.is_done:  # The request was cancelled.
            turn.cancel()


def cancel_turn(call: Call, params: AnySessionParams) -> None:
    """Cancels the running turn and this client's queued prompts, or the work of a child session."""
    for session in call.broker.manager.sessions.values():
        is_parent = params.session_id in session.runtime.events.child_ids
        agent = session.binding.get_bound_agent() if is_parent else None
        if agent and session.subscribers.find_active(call.client):
            tasks = call.broker.services.tasks
            start_supervised(tasks, agent.send_notification, "session/cancel", call.request.params)
            return
    session, _ = call.get_attachment(params.session_id)
    session.turns.cancel_queued(call.client)
    session.turns.cancel_current()


async def set_model(call: Call, params: SetModelParams) -> Json:
    await _set_option(call, params, MODEL, params.model_id)
    return {}


async def set_mode(call: Call, params: SetModeParams) -> Json:
    await _set_option(call, params, MODE, params.mode_id)
    return {}


async def set_config_option(call: Call, params: SetConfigOptionParams) -> Json:
    session = await _set_option(call, params, params.config_id, params.value)
    return {"configOptions": session.describe(call.client)["configOptions"]}


async def _set_option(call: Call, params: SessionParams, key: str, value: str | bool) -> Session:
    session, _ = call.get_attachment(params.session_id)
    other_fields = {
        name: item for name, item in call.request.params.items() if name not in _OPTION_FIELDS
    }
    await session.set_option(call.client, key, value, other_fields)
    return session
