"""The methods on stored sessions, which need not be open."""

from contextlib import aclosing, suppress

from acp_server.errors import InvalidInputError, SessionNotFoundError
from acp_server.protocol.content import Json
from acp_server.server.call import Call
from acp_server.server.params import (
    AnySessionParams,
    ListParams,
    SessionParams,
    SetTitleParams,
    require_absolute_path,
)
from acp_server.storage.records import normalize_title

MAX_TITLE_LENGTH = 500


async def list_sessions(call: Call, params: ListParams) -> Json:
    extension = params.extension
    return await call.broker.history.list_page(
        call.client,
        None if params.cwd is None else require_absolute_path(params.cwd, "cwd"),
        params.cursor,
        (extension and extension.query) or "",
        include_empty=bool(extension and extension.include_empty),
        include_exec=bool(extension and extension.include_exec),
        include_worktrees=bool(extension and extension.include_worktrees),
    )


async def set_title(call: Call, params: SetTitleParams) -> Json:
    title = normalize_title(params.title)
    if not 0 < len(title) <= MAX_TITLE_LENGTH:
        raise InvalidInputError(f"title must have 1 to {MAX_TITLE_LENGTH} characters.")
    record = await call.broker.history.find_record(call.client, params.session_id)
    store = call.broker.services.store
    store.sessions.set_title(record.id, title)
    await store.flush()
    if session := call.broker.manager.sessions.get(record.id):
        await session.set_title(title)
    return {"title": title}


async def delete_session(call: Call, params: AnySessionParams) -> Json:
    with suppress(SessionNotFoundError):
        session_id = SessionParams(params.session_id).session_id
        record = await call.broker.history.find_record(call.client, session_id)
        await call.broker.manager.delete(call.client, record.id)
    return {}


async def send_events(call: Call, params: SessionParams) -> Json:
    """Needs no agent, and does not disturb a process that has the session open."""
    history, connection = call.broker.history, call.client.connection
    record = await history.find_record(call.client, params.session_id)
    async with aclosing(history.read_update_pages(call.client, record)) as pages:
        async for updates in pages:
            await connection.drain()
            for update in updates:
                connection.send_notification(
                    "_broker/event", {"sessionId": record.id, "update": update}
                )
    return history.describe_session(call.client, record, None)
