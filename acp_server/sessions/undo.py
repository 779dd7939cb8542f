"""Reverts a session's file changes and rewinds its conversation. Call these between turns."""

import time
from contextlib import suppress
from typing import Literal, NamedTuple

import anyio
from anyio.to_thread import run_sync

from acp_server.agents.interface import Agent, SessionDriver
from acp_server.errors import BrokerError, InvalidInputError
from acp_server.protocol.content import Json, build_notice, format_count, omit_none
from acp_server.sessions.binding import ProcessBinding
from acp_server.sessions.client import Client
from acp_server.sessions.commit_gate import CommitGate
from acp_server.sessions.recorder import SessionRecorder
from acp_server.sessions.session_files import SessionFiles
from acp_server.sessions.subscribers import SubscriberSet
from acp_server.sessions.turn_cut import TurnCutter
from acp_server.storage.store import Store
from acp_server.workspaces import hunks
from acp_server.workspaces.change_log import ChangeFilter, NetChange, get_data, select_turns
from acp_server.workspaces.editor import get_directories, to_client_path
from acp_server.workspaces.revert import Reverter

type RewindScope = Literal["both", "conversation", "files"]

_MAX_NOTED_PATHS = 50


class Rewind(NamedTuple):
    # The first turn to undo.
    turn_index: int
    scope: RewindScope = "both"
    is_dry_run: bool = False


class SessionUndo:
    def __init__(
        self,
        store: Store,
        agent: Agent,
        driver: SessionDriver,
        binding: ProcessBinding,
        recorder: SessionRecorder,
        gate: CommitGate,
        subscribers: SubscriberSet,
        files: SessionFiles,
    ) -> None:
        self.cutter = TurnCutter(store, agent)
        self._store = store
        self._driver = driver
        self._binding = binding
        self._recorder = recorder
        self._record = recorder.record
        self._gate = gate
        self._subscribers = subscribers
        self._files = files

    async def revert(
        self, client: Client, turn_indexes: range, path: str | None, hunk_id: str | None
    ) -> Json:
        changes = await self._list_changes(select_turns(turn_indexes, path))
        if path and not changes:
            raise InvalidInputError(f"The agent has not changed {path} there.")
        if hunk_id:
            changes = [await run_sync(_restrict_to_hunk, changes[0], hunk_id)]
        verb = "reverted some of" if hunk_id else "reverted"
        return await self._apply_revert(client, changes, f"The user has {verb} your changes to")

    async def undo_revert(self, client: Client, revert_id: str) -> Json:
        changes = await self._list_changes(lambda change: change.revert_id == revert_id)
        if not changes:
            raise InvalidInputError(f"The session has no revert {revert_id[:200]!r}.")
        return await self._apply_revert(client, changes, "The user has undone a revert of")

    async def rewind(self, client: Client, request: Rewind) -> Json:
        """A conflict in a file leaves the conversation as it is too."""
        index, scope, is_dry_run = request
        turn_indexes = range(index, self._record.turn_count)
        if index < 0 or not turn_indexes:
            raise InvalidInputError(
                f"The session has only {format_count(self._record.turn_count, 'turn')}."
            )
        if scope != "files":
            await self.cutter.require_cut_point(self._record.id, index)
        needs_changes = scope != "conversation" or not is_dry_run
        changes = await self._list_changes(select_turns(turn_indexes)) if needs_changes else []
        result: Json = {
            "turnCount": 0 if scope == "files" else len(turn_indexes),
            "prompt": await self.cutter.read_prompt(self._record.id, index),
            "paths": [],
            "warnings": [],
        }
        if scope != "conversation":
            result["warnings"] = await self._files.change_log.list_warnings(turn_indexes)
            if is_dry_run:
                pending = await self._create_reverter(client).find_pending(changes)
                result["paths"] = await self._convert_paths(client, [item.path for item in pending])
            else:
                note = "The user has reverted your changes to" if scope == "files" else None
                result |= await self._apply_revert(client, changes, note)
        if scope != "files" and not is_dry_run:
            result["forkId"] = await self.cut_conversation(index)
            if scope == "conversation":
                self._add_note("These files have changed:", [change.path for change in changes])
            # The agent's own session file is replaced when it opens the session.
            with suppress(BrokerError):
                await self._binding.get_agent()
            await self._gate.flush()
        return result

    async def cut_conversation(self, index: int) -> str:
        """Removes the turns from `index` on. Returns the id of a fork that has them."""
        record = self._record
        await self._binding.release()
        await self._gate.flush()
        with anyio.CancelScope(shield=True):
            [turn] = await self._store.turns.list(record.id, index, limit=1)
            fork_id = await self.cutter.save_backup(record)
            await self.cutter.truncate(record.id, index)
            removed_count, record.turn_count = record.turn_count - index, index
            record.updated_at = time.time()
            self._driver.handle_history_cut()
            record.agent_session_id = self._driver.agent_session_id
            self._recorder.save_record()
            await self._store.flush()
            await self._recorder.load()
        update = {"sessionUpdate": "_broker/rewound", "turnId": turn.id, "index": index}
        notice = build_notice(
            "info",
            f"The conversation was rewound by {format_count(removed_count, 'turn')}.",
            f"The session {fork_id[:8]} keeps what was removed.",
        )
        for subscriber in self._subscribers.list_receiving():
            can_redraw = subscriber.client.context.has_capability("_meta", "broker", "rewind")
            line = subscriber.encode_update(update if can_redraw else notice)
            self._gate.enqueue_line(subscriber, line)
        return fork_id

    async def _list_changes(self, is_selected: ChangeFilter) -> list[NetChange]:
        return [item async for item in self._files.change_log.iterate_net_changes(is_selected)]

    async def _apply_revert(
        self, client: Client, changes: list[NetChange], note: str | None
    ) -> Json:
        result = await self._create_reverter(client).revert(changes)
        if result.paths:
            if note:
                self._add_note(note, result.paths)
            self._recorder.broadcast_notification("_broker/changes_updated", {})
            await self._gate.flush()
        paths = await self._convert_paths(client, result.paths)
        return omit_none(revertId=result.revert_id, paths=paths)

    def _add_note(self, introduction: str, paths: list[str]) -> None:
        if paths:
            names = ", ".join(paths[:_MAX_NOTED_PATHS]) + ", ..." * (len(paths) > _MAX_NOTED_PATHS)
            self._record.pending_notes.append(f"{introduction} {names}.")
            self._recorder.save_record()

    def _create_reverter(self, client: Client) -> Reverter:
        """Uses the buffers of `client`, or else those of any attached editor."""
        clients = [client, *(subscriber.client for subscriber in self._subscribers.list_active())]
        own_access, *other_accesses = map(self._files.get_access, clients)
        editors = (access.editor for access in (own_access, *other_accesses))
        access = own_access._replace(editor=next(filter(None, editors), None))
        return Reverter(self._files.service, self._files.change_log, access)

    async def _convert_paths(self, client: Client, paths: list[str]) -> list[str]:
        subscriber = self._subscribers.find_active(client)
        directories = get_directories(subscriber.params) if subscriber else ()
        return await run_sync(lambda: [to_client_path(path, directories) for path in paths])


def _restrict_to_hunk(change: NetChange, hunk_id: str) -> NetChange:
    data = hunks.remove_hunk(get_data(change.old) or b"", get_data(change.new) or b"", hunk_id)
    if data is None:
        raise InvalidInputError(f"{change.path} has no hunk {hunk_id[:200]!r}.")
    return (
        change._replace(old=change.new._replace(data=data)) if change.new and change.old else change
    )
