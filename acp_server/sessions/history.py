"""Finds, lists and reads stored sessions, whether they are open or not."""

from collections.abc import AsyncGenerator
from contextlib import nullcontext, suppress

import anyio
import anyio.from_thread
import anyio.to_thread

from acp_server.errors import InvalidInputError, SessionNotFoundError
from acp_server.paths import WORKTREES_DIRECTORY
from acp_server.protocol.content import Json
from acp_server.sessions import turn_events
from acp_server.sessions.agent_choice import describe_agent
from acp_server.sessions.client import Client
from acp_server.sessions.info import build_session_info
from acp_server.sessions.live import LiveSessions
from acp_server.sessions.manager import SessionManager
from acp_server.sessions.replay import read_update_pages
from acp_server.sessions.services import Services, flush_briefly
from acp_server.storage.records import SessionOrigin, SessionRecord, TurnRecord, TurnState

PAGE_SIZE = 50


class SessionHistory:
    def __init__(self, services: Services, manager: SessionManager, live: LiveSessions) -> None:
        self._services = services
        self._store = services.store
        self._manager = manager
        self._live = live
        self._indexing_lock = anyio.Lock(fast_acquire=True)

    async def find_record(self, client: Client, session_id: str) -> SessionRecord:
        session = self._manager.sessions.get(session_id)
        record = session.record if session else await self._store.sessions.get(session_id)
        if record is None or record.is_external:
            await self._refresh_index(client)
            record = await self._store.sessions.get(session_id)
        if record is None:
            raise SessionNotFoundError(session_id)
        return record

    def describe_session(self, client: Client, record: SessionRecord, entry: Json | None) -> Json:
        """`entry` is the session's entry in the live list."""
        agent = describe_agent(self._services.agents, client.context, record.agent)
        return build_session_info(record, agent, entry)

    async def list_page(
        self,
        client: Client,
        cwd: str | None,
        cursor: str | None,
        query: str,
        *,
        include_empty: bool,
        include_exec: bool,
        include_worktrees: bool,
    ) -> Json:
        """A search always includes the sessions of `exec`."""
        after = _parse_cursor(cursor) if cursor else None
        if after is None:
            await self._refresh_index(client)
        records = await self._store.sessions.list_page(
            PAGE_SIZE + 1,
            agent=client.agent.name if client.context.has_agent_flag else None,
            cwd=cwd,
            after=after,
            query=query,
            include_empty=include_empty,
            exclude_origins=() if include_exec or query else (SessionOrigin.EXEC,),
            subdirectory=WORKTREES_DIRECTORY if include_worktrees else None,
        )
        page = records[:PAGE_SIZE]
        live = {
            entry["session_id"]: entry for entry in await self._live.list_entries(client.context)
        }
        response: Json = {
            "sessions": [
                self.describe_session(client, record, live.get(record.id)) for record in page
            ]
        }
        if len(records) > PAGE_SIZE:
            response["nextCursor"] = f"{page[-1].updated_at!r}/{page[-1].id}"
        return response

    async def read_update_pages(
        self, client: Client, record: SessionRecord
    ) -> AsyncGenerator[list[Json]]:
        """Yields a session's updates without opening it, with the turns that it had elsewhere."""
        await flush_briefly(self._services)
        session = self._manager.sessions.get(record.id)
        with session.history.suspend_compaction() if session else nullcontext():
            async for updates in read_update_pages(self._store, record.id):
                yield updates
        agent = self._services.agents.find_agent(client.context, record.agent)
        if session or agent is None or (external_sessions := agent.external_sessions) is None:
            return
        history = await self._store.agent_history.read(record.id)
        _, turns = await anyio.to_thread.run_sync(
            external_sessions.read_edits, client.context, record.id, history
        )
        for index, turn in enumerate(turns, 0 if record.is_external else record.turn_count):
            row = TurnRecord(
                f"external-{index}", record.id, index, TurnState.COMPLETED, stop_reason="end_turn"
            )
            yield [
                turn_events.build_turn_started(row),
                *turn_events.build_user_message(turn.prompt),
                *turn.updates,
                turn_events.build_turn_ended(row),
            ]

    async def _refresh_index(self, client: Client) -> None:
        """Lists the sessions of an older daemon and those in the agent's own files."""
        sessions = self._store.sessions
        await self._store.import_legacy_sessions()
        if external_sessions := self._services.agents.gemini.external_sessions:
            async with self._indexing_lock:
                with anyio.CancelScope(shield=True):  # Each change is reported only once.
                    changes = await anyio.to_thread.run_sync(
                        external_sessions.find_changes,
                        client.context,
                        lambda: anyio.from_thread.run(sessions.get_update_times),
                    )
                    sessions.save_external(changes.changed_records)
                    if changes.existing_ids is not None:
                        sessions.delete_external(
                            await sessions.get_external_ids() - changes.existing_ids
                        )
            if changes.changed_records:
                await self._store.flush()
        await flush_briefly(self._services)


def _parse_cursor(cursor: str) -> tuple[float, str]:
    updated_at, _, session_id = cursor.partition("/")
    with suppress(ValueError):
        if session_id:
            return float(updated_at), session_id
    raise InvalidInputError("cursor must be the nextCursor of an earlier page.")
