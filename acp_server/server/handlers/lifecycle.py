"""The methods that open and close a session for a client."""

import anyio.to_thread

from acp_server.agents.interface import AGENT_OPTION_ID
from acp_server.concurrency import start_supervised
from acp_server.errors import InvalidInputError, SessionNotFoundError
from acp_server.protocol.content import Json, build_notice
from acp_server.server.call import Call
from acp_server.server.handlers.options import apply_initial_options
from acp_server.server.params import AnySessionParams, ForkParams, OpenParams, ReopenParams
from acp_server.sessions.agent_choice import require_agent, require_supported_setup
from acp_server.sessions.manager import Attachment
from acp_server.storage.records import SessionRecord

_COMMANDS_REPEAT_SECONDS = 1


async def create_session(call: Call, params: OpenParams) -> Json:
    agent = call.client.agent
    for entry in params.config_options or []:
        if entry.config_id == AGENT_OPTION_ID:
            agent = require_agent(call.broker.services.agents, call.client.context, entry.value)
    await anyio.to_thread.run_sync(params.require_directories)
    await require_supported_setup(agent, call.client.context, call.request.params)
    session, subscriber = await call.broker.manager.create(
        call.client, _get_agent_params(call), agent
    )
    response = await _attach(call, params, (session, subscriber), replay=False)
    assert session.opened
    agent_response = session.opened.response
    meta = {**(agent_response.get("_meta") or {}), **response["_meta"]}
    return {**agent_response, **response, "sessionId": session.record.id, "_meta": meta}


async def load_session(call: Call, params: ReopenParams) -> Json:
    return await _attach(call, params, await _open(call, params), replay=True)


async def resume_session(call: Call, params: ReopenParams) -> Json:
    return await _attach(call, params, await _open(call, params), replay=False)


async def fork_session(call: Call, params: ForkParams) -> Json:
    parent = await _find_record(call, params)
    if params.cursor_id is not None:
        raise InvalidInputError(
            "cursorId is unknown: version 1 has no cursors. Use _meta.broker.beforeTurnId."
        )
    session, subscriber = await call.broker.manager.fork(
        call.client, _get_agent_params(call), parent
    )
    return {
        "sessionId": session.record.id,
        **await _attach(call, params, (session, subscriber), replay=False),
    }


async def close_session(call: Call, params: AnySessionParams) -> Json:
    """Cancels this client's prompts, unless one lingers. Another client's turn continues."""
    try:
        session, subscriber = call.get_attachment(params.session_id)
    except SessionNotFoundError:
        return {}
    try:
        session.turns.cancel_queued(call.client)
        turn = session.turns.current
        if turn and turn.sender.client is call.client and not turn.linger_seconds:
            turn.cancel()
            await turn.response.wait()
    except BaseException:
        session.detach(subscriber)
        raise
    await call.broker.manager.detach(session, subscriber)
    return {}


def _get_agent_params(call: Call) -> Json:
    """The broker applies `configOptions` once. An agent would apply them at every restart."""
    return {key: value for key, value in call.request.params.items() if key != "configOptions"}


async def _repeat_commands(call: Call, attachment: Attachment) -> None:
    """Some Zed versions drop the command list until the view of a loaded session exists."""
    session, subscriber = attachment
    await call.broker.services.clock.sleep(_COMMANDS_REPEAT_SECONDS)
    update = session.record.state_updates.get("available_commands_update")
    if update and subscriber in session.subscribers:
        subscriber.send_line(subscriber.encode_update(update))


async def _find_record(call: Call, params: ReopenParams) -> SessionRecord:
    await anyio.to_thread.run_sync(params.require_directories)
    record = await call.broker.history.find_record(call.client, params.session_id)
    agent = call.broker.manager.get_agent(call.client, record)
    await require_supported_setup(agent, call.client.context, call.request.params)
    return record


async def _open(call: Call, params: ReopenParams) -> Attachment:
    record = await _find_record(call, params)
    return await call.broker.manager.open(call.client, _get_agent_params(call), record.id)


async def _attach(call: Call, params: OpenParams, attachment: Attachment, *, replay: bool) -> Json:
    """Returns the response. The subscriber becomes active once that has been sent."""
    (session, subscriber), client = attachment, call.client
    try:
        if session.opened and session.opened.retention:
            await call.broker.manager.delete_expired(
                client, session.record, session.opened.retention
            )
        await apply_initial_options(client, session, params.config_options or [])
        await session.attach(subscriber, replay=replay)
    except BaseException:
        session.detach(subscriber)
        raise

    def activate() -> None:
        if not client.is_connected:
            session.detach(subscriber)
            return
        session.activate(subscriber)
        if client.name == "zed":
            start_supervised(call.broker.services.tasks, _repeat_commands, call, attachment)
        if cause := client.context.daemon_error:
            client.context.daemon_error = None
            title = "The daemon did not start, so other clients cannot join this session."
            subscriber.send_line(subscriber.encode_update(build_notice("warning", title, cause)))

    call.request.after_response.append(activate)
    return session.describe(client)
