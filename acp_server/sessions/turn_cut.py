"""Cuts a stored session before one of its turns, together with the agent's history."""

import copy
import uuid

from anyio.to_thread import run_sync

from acp_server.agents.interface import Agent
from acp_server.errors import InvalidInputError, UnsupportedError
from acp_server.protocol.content import USER_CHUNK, Json
from acp_server.storage.records import SessionRecord
from acp_server.storage.store import Store


class TurnCutter:
    """A turn from format 1 has no position in the history, so its prompt's text locates it."""

    def __init__(self, store: Store, agent: Agent) -> None:
        self._store = store
        self._agent = agent
        self._external_sessions = agent.external_sessions

    async def require_cut_point(self, session_id: str, index: int) -> None:
        """Raises unless the agent can return to its state before the turn at `index`."""
        if not self._agent.supports_rewind:
            raise UnsupportedError(f"The agent {self._agent.name} cannot rewind a conversation.")
        if index and not self._agent.has_bridge:
            await self._store.flush()
            [turn] = await self._store.turns.list(session_id, index, limit=1)
            history = await self._store.agent_history.read(session_id, turn.history_position or 0)
            self._agent.require_cut_point(history)

    async def read_prompt(self, session_id: str, index: int) -> list[Json]:
        updates = await self._store.events.read_turn(session_id, index)
        chunks = [update for update in updates if update["sessionUpdate"] == USER_CHUNK]
        # Later messages are steering.
        return [
            chunk["content"]
            for chunk in chunks
            if chunk.get("messageId") == chunks[0].get("messageId")
        ]

    async def truncate(self, session_id: str, index: int) -> None:
        entry = await self._build_history_cut(session_id, index)
        await self._store.turns.truncate(session_id, index)
        if entry:
            self._store.agent_history.append(session_id, entry)

    async def fork(self, parent: SessionRecord, record: SessionRecord, index: int | None) -> None:
        """Stores `record` with the parent's turns before `index`, or with all."""
        record.parent_id, record.is_external = parent.id, parent.is_external
        record.config_options = parent.config_options
        record.state_updates = copy.copy(parent.state_updates)
        if index is None:
            self._agent.prepare_fork(parent, record)
        else:
            await self.require_cut_point(parent.id, index)
        entry = None if index is None else await self._build_history_cut(parent.id, index)
        await self._store.sessions.fork(parent.id, record, index)
        if entry:
            self._store.agent_history.append(record.id, entry)

    async def save_backup(self, parent: SessionRecord) -> str:
        """Stores a fork with all turns, and returns its id."""
        title = f"{parent.title or 'Session'} (before rewind)"
        record = SessionRecord(
            str(uuid.uuid4()), parent.cwd, parent.agent, origin=parent.origin, title=title
        )
        record.updated_at = parent.updated_at  # `--continue` must find the parent.
        await self.fork(parent, record, None)
        return record.id

    async def find_turn_with_message(self, session_id: str, message_id: str) -> int | None:
        """Returns the index of the turn that added `message_id` to the agent's history."""
        for turn in reversed(await self._store.turns.list(session_id)):
            if turn.history_position is None:
                message_ids = await self._match_prompts(session_id, turn.index + 1)
                return message_ids.index(message_id) if message_id in message_ids else None
            history = await self._store.agent_history.read(session_id, turn.history_position)
            if message_id.encode() not in history:
                return turn.index
        return None

    async def _build_history_cut(self, session_id: str, index: int) -> bytes | None:
        """Returns the entry that the history needs after it has been cut by position."""
        first_turns = await self._store.turns.list(session_id, index, limit=1)
        if not first_turns or first_turns[0].history_position is not None:
            return None
        turns = await self._store.turns.list(session_id)
        legacy_count = sum(turn.history_position is None for turn in turns)
        message_ids = await self._match_prompts(session_id, legacy_count)
        if not (self._external_sessions and any(message_ids)):
            raise InvalidInputError(f"Turn {index + 1} was not found in the agent's history.")
        if (message_id := next(filter(None, message_ids[index:]), None)) is None:
            return None  # Those turns never reached the model.
        history = await self._store.agent_history.read(session_id)
        return await run_sync(self._external_sessions.build_history_cut, history, message_id)

    async def _match_prompts(self, session_id: str, turn_count: int) -> list[str | None]:
        if self._external_sessions is None:
            return []
        prompts = [await self.read_prompt(session_id, index) for index in range(turn_count)]
        history = await self._store.agent_history.read(session_id)
        return await run_sync(self._external_sessions.match_prompts, history, prompts)


async def find_turn_index(store: Store, session_id: str, turn_id: str) -> int:
    await store.flush()
    if (index := await store.turns.find_index(session_id, turn_id)) is None:
        raise InvalidInputError(f"The session has no turn {turn_id[:200]!r}.")
    return index
