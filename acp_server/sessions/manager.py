"""The sessions that this process has open: creating, loading, forking and deleting them."""

import copy
import os
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
import anyio.to_thread

from acp_server.agents.interface import Agent, Retention
from acp_server.concurrency import Future, start_supervised
from acp_server.errors import (
    BrokerError,
    InvalidInputError,
    SessionInUseError,
    SessionNotFoundError,
    UnsupportedError,
)
from acp_server.identity import liveness, scan
from acp_server.protocol.content import Json, build_notice, get_nested
from acp_server.sessions.agent_choice import has_session_capability, require_session_agent
from acp_server.sessions.client import Client
from acp_server.sessions.services import Services
from acp_server.sessions.session import Session, SessionState
from acp_server.sessions.subscribers import Subscriber
from acp_server.sessions.turn_cut import TurnCutter, find_turn_index
from acp_server.storage.records import SessionOrigin, SessionRecord
from acp_server.workspaces.file_service import FileService

type Attachment = tuple[Session, Subscriber]

_ORIGIN_BY_CLIENT_NAME = {"chat": SessionOrigin.CHAT, "exec": SessionOrigin.EXEC}


class SessionManager:
    """`create`, `open` and `fork` return a subscriber, which the caller activates or detaches."""

    def __init__(self, services: Services) -> None:
        self.sessions: dict[str, Session] = {}
        self._services = services
        self._store = services.store
        self._file_service = FileService()
        self._reservations: dict[str, anyio.Event] = {}

    def get_attachment(self, client: Client, session_id: str) -> Attachment:
        session = self.sessions.get(session_id)
        if session and (subscriber := session.subscribers.find_active(client)):
            return session, subscriber
        raise SessionNotFoundError(session_id, "it is not open on this connection")

    def get_agent(self, client: Client, record: SessionRecord) -> Agent:
        """An open session has its agent, even if the settings of `client` lack it."""
        if session := self.sessions.get(record.id):
            return session.runtime.agent
        return require_session_agent(self._services.agents, client.context, record)

    async def create(self, client: Client, params: Json, agent: Agent) -> Attachment:
        record = _build_record(client, params, agent)
        session, subscriber = self._start_session(client, params, record, agent, is_new=True)
        return await _wait_or_detach(session.create(), session, subscriber)

    async def open(self, client: Client, params: Json, session_id: str) -> Attachment:
        async with self._reserve(session_id):
            if session := self.sessions.get(session_id):
                await anyio.to_thread.run_sync(
                    _match_directory, copy.copy(session.record), params["cwd"]
                )
                await session.state.wait_until_in(SessionState.OPEN, SessionState.CLOSED)
            if session and session.state.is_in(SessionState.OPEN):
                subscriber = Subscriber(client, session_id, params)
                session.subscribers.add(subscriber)
                return await _wait_or_detach(session.refresh(), session, subscriber)
            await self._acquire_lock(client, session_id)
            try:
                # Its last owner may have changed or deleted it before releasing the lock.
                if (record := await self._store.sessions.get(session_id)) is None:
                    raise SessionNotFoundError(session_id)
                await anyio.to_thread.run_sync(_match_directory, record, params["cwd"])
                agent = require_session_agent(self._services.agents, client.context, record)
            except BaseException:
                self._store.locks.release(session_id)
                raise
            session, subscriber = self._start_session(client, params, record, agent, is_new=False)
        return await _wait_or_detach(session.load(session_id), session, subscriber)

    async def fork(self, client: Client, params: Json, parent: SessionRecord) -> Attachment:
        agent = self.get_agent(client, parent)
        if not await has_session_capability(agent, client.context, "fork"):
            raise UnsupportedError(
                f"Method not found: the agent {agent.name} cannot fork a session."
            )
        turn_id, index = get_nested(params, "_meta", "broker", "beforeTurnId"), None
        if turn_id is not None:
            index = await find_turn_index(self._store, parent.id, str(turn_id))
        record = _build_record(client, params, agent)
        record.title = parent.title
        try:
            await TurnCutter(self._store, agent).fork(parent, record, index)
            await self._store.flush()
            record = await self._store.sessions.get(record.id) or record
            session, subscriber = self._start_session(client, params, record, agent, is_new=False)
            # The parent's turns in a terminal come after any position in its stored turns.
            source_id = parent.id if index is None else record.id
            return await _wait_or_detach(session.load(source_id), session, subscriber)
        except BaseException:
            with anyio.CancelScope(shield=True), suppress(BrokerError):
                await self.delete(client, record.id)
            raise

    async def detach(self, session: Session, subscriber: Subscriber) -> None:
        """Returns once the session has closed, if this was its last client and no turn lingers."""
        session.detach(subscriber)
        if not session.subscribers and not session.turns.get_running():
            session.close()
            await session.state.wait_until_in(SessionState.CLOSED)
            await self._store.flush()

    def detach_client(self, client: Client) -> None:
        for session in self.sessions.values():
            if subscriber := session.subscribers.find_active(client):
                session.detach(subscriber)

    async def delete(self, client: Client, session_id: str) -> None:
        async with self._reserve(session_id):
            if session := self.sessions.get(session_id):
                _announce_deletion(session, client)
                session.close()
                await session.state.wait_until_in(SessionState.CLOSED)
            await self._acquire_lock(client, session_id)
            try:
                if external_sessions := self._services.agents.gemini.external_sessions:
                    await anyio.to_thread.run_sync(
                        external_sessions.delete_files, client.context, session_id
                    )
                await self._store.sessions.delete(session_id)
            finally:
                self._store.locks.release(session_id)

    async def delete_expired(
        self, client: Client, record: SessionRecord, retention: Retention
    ) -> None:
        """Deletes the closed sessions with the agent and directory of `record` past `retention`."""
        max_age = retention.max_age_seconds
        older_than = None if max_age is None else time.time() - max_age
        for session_id in await self._store.sessions.find_expired(
            record.agent, record.cwd, older_than, retention.max_count
        ):
            if session_id not in self.sessions:
                with suppress(SessionInUseError):
                    await self.delete(client, session_id)

    async def close_all(self, error: BrokerError) -> None:
        while sessions := list(self.sessions.values()):
            for session in sessions:
                session.close(error)
            for session in sessions:
                await session.state.wait_until_in(SessionState.CLOSED)

    def _start_session(
        self, client: Client, params: Json, record: SessionRecord, agent: Agent, *, is_new: bool
    ) -> Attachment:
        subscriber = Subscriber(client, record.id, params)
        session = self.sessions[record.id] = Session(
            self._services, self._file_service, record, agent, subscriber, is_new=is_new
        )
        start_supervised(self._services.tasks, self._run_session, session)
        return session, subscriber

    async def _run_session(self, session: Session) -> None:
        try:
            await session.run()
        finally:
            del self.sessions[session.record.id]

    async def _acquire_lock(self, client: Client, session_id: str) -> None:
        if terminal := await anyio.to_thread.run_sync(
            scan.find_terminal_sidecar, client.context.env, session_id
        ):
            raise SessionInUseError(terminal["pid"], "a terminal")
        owner = liveness.describe_current_process()
        if holder := await self._store.locks.acquire(session_id, owner, liveness.is_alive):
            raise SessionInUseError(
                holder["pid"], f"another broker process on {holder['hostname']}"
            )

    @asynccontextmanager
    async def _reserve(self, session_id: str) -> AsyncIterator[None]:
        """Serializes the opening and the deletion of one session."""
        while earlier := self._reservations.get(session_id):
            await earlier.wait()
        released = self._reservations[session_id] = anyio.Event()
        try:
            yield
        finally:
            del self._reservations[session_id]
            released.set()


def _build_record(client: Client, params: Json, agent: Agent) -> SessionRecord:
    origin = _ORIGIN_BY_CLIENT_NAME.get(client.name or "", SessionOrigin.EDITOR)
    return SessionRecord(
        str(uuid.uuid4()), os.path.normpath(params["cwd"]), agent.name, origin=origin
    )


async def _wait_or_detach(
    opening: Future[None], session: Session, subscriber: Subscriber
) -> Attachment:
    try:
        await opening.get_result()
    except BaseException:
        session.detach(subscriber)
        raise
    return session, subscriber


def _match_directory(record: SessionRecord, cwd: str) -> None:
    """Raises unless `cwd` is the session's directory. If that is gone, the session moves."""
    if not os.path.isdir(record.cwd):
        record.cwd = os.path.normpath(cwd)
    elif not os.path.samefile(cwd, record.cwd):
        message = f"This session belongs to {record.cwd}, not {cwd}. Open it there, or fork it."
        raise InvalidInputError(message, {"cwd": record.cwd})


def _announce_deletion(session: Session, requester: Client) -> None:
    notice = build_notice("warning", "This session was deleted.", "Another client deleted it.")
    for subscriber in session.subscribers.list_active():
        if subscriber.client is not requester:
            subscriber.send_line(subscriber.encode_update(notice))
            subscriber.send_line(
                subscriber.encode_notification("_broker/session_closed", {"reason": "deleted"})
            )
