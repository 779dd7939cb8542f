"""The v2 methods that open, close, rewind and configure a session."""

from typing import Literal

from acp_server.errors import InvalidInputError
from acp_server.jsonrpc.errors import INVALID_REQUEST, RpcError
from acp_server.protocol.content import Json, get_nested
from acp_server.protocol.v2 import session_setup
from acp_server.protocol.v2.updates import END_CURSOR_SUFFIX, UpdateTranslator
from acp_server.server.params import InitialOption, Params, SessionParams, parse_params
from acp_server.server.v2.call import V2Call
from acp_server.server.v2.connection import SessionView
from acp_server.sessions.info import build_info_update
from acp_server.sessions.turn_queue import TurnPhase


class _ReplayFrom(Params):
    type: Literal["start"]


class _ResumeParams(SessionParams):
    replay_from: _ReplayFrom | None = None


class _ForkParams(SessionParams):
    cursor_id: str | None = None


class _RewindParams(SessionParams):
    cursor_id: str


class _OptionType(Params):
    type: Literal["id", "boolean"]


class _TypedOption(Params):
    type: str


class _SetupParams(Params):
    config_options: list[_TypedOption] | None = None


async def create_session(call: V2Call) -> Json:
    response = await call.dispatch_v1("session/new", _convert_request(call))
    call.views[response["sessionId"]] = _create_view(call, response["_meta"]["broker"]["agent"])
    return _convert_response(call, response["sessionId"], response)


async def resume_session(call: V2Call) -> Json:
    params, v1_params = parse_params(call.request.params, _ResumeParams), _convert_request(call)
    session_id = params.session_id
    record = await call.broker.history.find_record(call.client, session_id)
    agent = call.broker.manager.get_agent(call.client, record).describe()
    was_active = session_id in call.views
    view = call.views.setdefault(session_id, _create_view(call, agent))
    if view.translator.is_replaying:
        raise RpcError("Invalid request: this session is being replayed.", INVALID_REQUEST)
    view.translator.is_replaying = params.replay_from is not None
    try:
        # Read first, because nothing may be awaited between the v1 handler and the response.
        for turn in await call.broker.services.store.turns.list(session_id):
            view.record_turn(turn.prompt_id, turn.id)
        method = "session/load" if params.replay_from else "session/resume"
        response = await call.dispatch_v1(method, v1_params)
    except BaseException:
        view.translator.is_replaying = False
        session = call.broker.manager.sessions.get(session_id)
        if not was_active and not (session and session.subscribers.find_active(call.client)):
            call.views.pop(session_id, None)
        raise
    call.views[session_id] = view  # A concurrent close or failed resume may have removed it.
    activity = response["_meta"]["broker"]["state"]
    info = build_info_update(call.broker.manager.sessions[session_id].record)
    updates = [*view.translator.finish_opening(activity), info]
    call.connection.send_updates({"sessionId": session_id}, updates)
    return _convert_response(call, session_id, response)


async def fork_session(call: V2Call) -> Json:
    params, v1_params = parse_params(call.request.params, _ForkParams), _convert_request(call)
    if params.cursor_id is not None:
        await call.broker.history.find_record(call.client, params.session_id)
        if turn_id := await _resolve_cursor(call, params.session_id, params.cursor_id, "fork"):
            meta = v1_params.get("_meta")
            extension = {"broker": {"beforeTurnId": turn_id}}
            v1_params["_meta"] = (meta if isinstance(meta, dict) else {}) | extension
    response = await call.dispatch_v1("session/fork", v1_params)
    call.views[response["sessionId"]] = _create_view(call, response["_meta"]["broker"]["agent"])
    return _convert_response(call, response["sessionId"], response)


async def close_session(call: V2Call) -> Json:
    response: Json = await call.dispatch_v1("session/close", call.request.params)
    session_id = call.request.params["sessionId"]
    session = call.broker.manager.sessions.get(session_id)
    if not (session and session.subscribers.find_active(call.client)):
        call.views.pop(session_id, None)
    return response


async def rewind_session(call: V2Call) -> Json:
    params = parse_params(call.request.params, _RewindParams)
    session, _ = call.broker.manager.get_attachment(call.client, params.session_id)
    turn_id = await _resolve_cursor(call, params.session_id, params.cursor_id, "rewind")
    session.turns.cancel_queued(call.client)
    if turn := session.turns.current:
        turn.cancel()
        await turn.phase.wait_until_in(TurnPhase.FINISHED)
    v1_params = {"sessionId": params.session_id, "turnId": turn_id}
    await call.dispatch_v1("_broker/rewind", {**v1_params, "scope": "conversation"})
    return {}


async def describe_options(call: V2Call) -> Json:
    response = await call.dispatch_v1("session/options", call.request.params)
    return session_setup.convert_response(response)


async def set_config_option(call: V2Call) -> Json:
    parse_params(call.request.params, _OptionType)
    parse_params(call.request.params, InitialOption)
    response = await call.dispatch_v1("session/set_config_option", call.request.params)
    return session_setup.convert_response(response)


async def _resolve_cursor(
    call: V2Call, session_id: str, cursor_id: str, capability: str
) -> str | None:
    """Returns the id of the turn that follows the cursor, or None at the end of the session."""
    turn_ids = [turn.id for turn in await call.broker.services.store.turns.list(session_id)]
    turn_id = cursor_id.removesuffix(END_CURSOR_SUFFIX) if capability == "fork" else cursor_id
    if capability not in call.connection.cursor_capabilities or turn_id not in turn_ids:
        raise InvalidInputError(
            f"cursorId {cursor_id[:200]!r} is not a cursor of this session with `{capability}`."
        )
    index = turn_ids.index(turn_id) + (turn_id != cursor_id)
    return turn_ids[index] if index < len(turn_ids) else None


def _create_view(call: V2Call, agent: Json) -> SessionView:
    view = SessionView(UpdateTranslator({}))
    view.offer_cursors(call.connection.cursor_capabilities, agent)
    return view


def _convert_request(call: V2Call) -> Json:
    parse_params(call.request.params, _SetupParams)
    supports_http = bool(get_nested(call.client.agent_capabilities, "mcpCapabilities", "http"))
    return session_setup.convert_request(call.request.params, supports_http=supports_http)


def _convert_response(call: V2Call, session_id: str, response: Json) -> Json:
    updates = call.broker.manager.sessions[session_id].record.state_updates
    commands = get_nested(updates, "available_commands_update", "availableCommands") or []
    return {
        **session_setup.convert_response(response),
        "availableCommands": session_setup.convert_commands(commands),
    }
