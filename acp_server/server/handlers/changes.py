"""The methods that review, revert and rewind a session's turns."""

import os
from typing import Annotated

from anyio.to_thread import run_sync
from msgspec import Meta

from acp_server.errors import InvalidInputError
from acp_server.protocol.content import Json, format_count
from acp_server.server.call import Call, build_route
from acp_server.server.params import SessionParams, require_absolute_path
from acp_server.sessions.turn_cut import find_turn_index
from acp_server.sessions.undo import Rewind, RewindScope
from acp_server.storage.records import SessionRecord
from acp_server.workspaces.change_log import ChangeLog
from acp_server.workspaces.editor import get_directories


class TurnParams(SessionParams):
    turn_id: str | None = None
    turn_index: Annotated[int, Meta(ge=0)] | None = None


class ChangesParams(TurnParams):
    path: str | None = None


class RevertParams(ChangesParams):
    hunk_id: str | None = None
    undo: str | None = None


class RewindParams(TurnParams):
    turn_count: Annotated[int, Meta(ge=1)] | None = None
    scope: RewindScope = "both"
    dry_run: bool = False


async def list_changes(call: Call, params: ChangesParams) -> Json:
    """The session need not be open."""
    record = await call.broker.history.find_record(call.client, params.session_id)
    session = call.broker.manager.sessions.get(record.id)
    subscriber = session.subscribers.find_active(call.client) if session else None
    return await ChangeLog(call.broker.services.store, record.id).describe_changes(
        await _select_turns(call, record, params),
        await _resolve_path(params),
        get_directories(subscriber.params) if subscriber else (record.cwd,),
    )


async def revert_changes(call: Call, params: RevertParams) -> Json:
    session, _ = call.get_attachment(params.session_id)
    if params.undo is not None:
        return await session.run_between_turns(session.undo.undo_revert, call.client, params.undo)
    if params.hunk_id is not None and params.path is None:
        raise InvalidInputError("hunkId needs path.")

    async def revert() -> Json:
        turn_indexes = await _select_turns(call, session.record, params)
        path = await _resolve_path(params)
        return await session.undo.revert(call.client, turn_indexes, path, params.hunk_id)

    return await session.run_between_turns(revert)


async def rewind_session(call: Call, params: RewindParams) -> Json:
    session, _ = call.get_attachment(params.session_id)
    if (params.turn_id, params.turn_index, params.turn_count) == (None, None, None):
        raise InvalidInputError("turnId, turnIndex or turnCount is required.")

    async def rewind() -> Json:
        turn_indexes = await _select_turns(call, session.record, params)
        index = turn_indexes.stop - params.turn_count if params.turn_count else turn_indexes.start
        return await session.undo.rewind(call.client, Rewind(index, params.scope, params.dry_run))

    return await session.run_between_turns(rewind)


async def _select_turns(call: Call, record: SessionRecord, params: TurnParams) -> range:
    """Returns the index of the turn that `params` names, or those of all turns."""
    index = params.turn_index
    if params.turn_id is not None:
        index = await find_turn_index(call.broker.services.store, record.id, params.turn_id)
    if index is None:
        return range(record.turn_count)
    if index >= record.turn_count:
        raise InvalidInputError(f"The session has only {format_count(record.turn_count, 'turn')}.")
    return range(index, index + 1)


async def _resolve_path(params: ChangesParams) -> str | None:
    if params.path is None:
        return None
    return await run_sync(os.path.realpath, require_absolute_path(params.path, "path"))


ROUTES = {
    "_broker/changes": build_route(ChangesParams, list_changes),
    "_broker/revert": build_route(RevertParams, revert_changes),
    "_broker/rewind": build_route(RewindParams, rewind_session),
}
