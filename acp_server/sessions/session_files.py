"""Serves an agent's file requests, and records the changes under the running turn."""

import os
from contextlib import suppress
from functools import partial
from typing import Any
lazy from urllib.request import url2pathname

from anyio.to_thread import run_sync

from acp_server import process_attributes
from acp_server.diff import split_lines
from acp_server.errors import InvalidInputError, NotFoundError
from acp_server.files import is_within
from acp_server.protocol.content import Json, build_notice
from acp_server.sessions.binding import ProcessBinding
from acp_server.sessions.client import Client
from acp_server.sessions.recorder import SessionRecorder
from acp_server.sessions.services import Services
from acp_server.sessions.subscribers import SubscriberSet
from acp_server.workspaces import disk
from acp_server.workspaces.change_log import ChangeLog
from acp_server.workspaces.command_tracker import CommandTracker
from acp_server.workspaces.editor import READ_METHOD, WRITE_METHOD, Editor, get_directories
from acp_server.workspaces.encoding import normalize_text
from acp_server.workspaces.file_service import (
    Document,
    FileAccess,
    FileService,
    name_file_in_errors,
)
from acp_server.workspaces.merge import MergeConflictError, merge_text
from acp_server.workspaces.merge_bases import MergeBases

__all__ = ["FILE_METHODS", "WRITE_METHOD", "SessionFiles"]

# The bridge's extensions. docs/architecture.md describes them.
_PREPARE_WRITE = "_broker/prepare_write"
_COMMAND_STARTING = "_broker/command_starting"
_COMMAND_ENDED = "_broker/command_ended"
FILE_METHODS = (READ_METHOD, WRITE_METHOD, _PREPARE_WRITE, _COMMAND_STARTING, _COMMAND_ENDED)

_CAPABILITY_BY_METHOD = {READ_METHOD: "readTextFile", WRITE_METHOD: "writeTextFile"}
_SERVED_FIELDS = ("path", "content", "line", "limit")


class SessionFiles:
    def __init__(
        self,
        services: Services,
        files: FileService,
        binding: ProcessBinding,
        recorder: SessionRecorder,
        subscribers: SubscriberSet,
        *,
        tracks_turns: bool,
    ) -> None:
        """With `tracks_turns`, the work tree is compared before and after each turn."""
        self.tracks_turns = tracks_turns
        self.service = files
        self.change_log = ChangeLog(services.store, recorder.record.id)
        self._merge_bases = MergeBases(services.store, recorder.record.id)
        self._clock = services.clock
        self._binding = binding
        self._recorder = recorder
        self._subscribers = subscribers
        self._tracker = CommandTracker(files, self.change_log, services.clock, self._show_gap)
        # Of each file that was read while missing. Gemini creates the directories before it writes.
        self._missing_directories: dict[str, str | None] = {}

    def get_access(self, client: Client | None, params: Json | None = None) -> FileAccess:
        context = client.context if client else self._binding.setup.context
        umask = process_attributes.get_umask(context.process_attributes)
        can_read, can_write = (
            context.has_capability("fs", name) for name in _CAPABILITY_BY_METHOD.values()
        )
        subscriber = self._subscribers.find_active(client) if client else None
        if subscriber is None or not (can_read or can_write):
            return FileAccess(None, umask)
        directories = get_directories(subscriber.params)
        params = {**(params or {}), "sessionId": self._recorder.record.id}
        connection = subscriber.client.connection
        editor = Editor(connection, self._clock, can_read, can_write, directories, params)
        return FileAccess(editor, umask)

    async def begin_turn(self, prompt: list[Json]) -> None:
        """A file that `prompt` embeds is what the model has last seen of it."""
        if self.tracks_turns:
            setup = self._binding.setup
            await self._tracker.start_turn(self._get_turn_index(), setup.context, setup.workspace)
        for resource in (block["resource"] for block in prompt if block["type"] == "resource"):
            uri, text = str(resource.get("uri")), resource.get("text")
            # A fragment selects only some lines.
            if uri.startswith("file:") and "#" not in uri and isinstance(text, str):
                with suppress(OSError, ValueError):
                    path = await run_sync(os.path.realpath, url2pathname(uri, require_scheme=True))
                    self._merge_bases.record_read(self._get_turn_index(), path, text)

    def expect_changes(self) -> None:
        """Notes that the running turn has a tool call that may change files."""
        self._tracker.expect_changes()

    async def end_turn(self) -> None:
        """Records the changes of a tracked turn, or of commands that did not report their end."""
        self._missing_directories.clear()
        await self._tracker.end_all_commands()

    async def serve(self, method: str, params: Json, client: Client | None) -> Any:
        if method == _COMMAND_STARTING:
            setup = self._binding.setup
            await self._tracker.start_command(
                self._get_turn_index(), setup.context, setup.workspace
            )
            return {}
        if method == _COMMAND_ENDED:
            await self._tracker.end_command()
            return {}
        workspace = self._binding.setup.workspace
        path = await run_sync(os.path.realpath, params["path"])
        directories = (workspace.cwd, *workspace.additional_directories)
        if not (os.path.isabs(params["path"]) and await run_sync(is_within, path, *directories)):
            # A sandboxed agent must not reach further through the broker than it can by itself.
            if client and client.context.has_capability(
                "fs", _CAPABILITY_BY_METHOD.get(method, "")
            ):
                return await client.connection.send_request(method, params) or {}
            raise InvalidInputError(f"{params['path']} is outside the workspace.")
        extension = (params.get("_meta") or {}).pop("broker", None) or {}
        other_fields = {name: params[name] for name in params if name not in _SERVED_FIELDS}
        access = self.get_access(client, other_fields)
        if method == READ_METHOD:
            return await self._read(path, access, params, is_seen=not extension.get("isForTool"))
        if method == _PREPARE_WRITE:
            return await self._prepare_write(path, access, params["content"])
        await self._write(path, access, params["content"], extension)
        return {}

    async def _read(self, path: str, access: FileAccess, params: Json, *, is_seen: bool) -> Json:
        text = await self._read_text(path, access)
        if is_seen:
            self._merge_bases.record_read(self._get_turn_index(), path, text)
        if text is None:
            raise NotFoundError(f"Resource not found: {path}")
        if params.get("line") or params.get("limit"):
            first = max((params.get("line") or 1) - 1, 0)
            last = first + params["limit"] if params.get("limit") else None
            text = "".join(split_lines(text)[first:last])
        return {"content": text}

    async def _read_text(self, path: str, access: FileAccess) -> str | None:
        with name_file_in_errors("read", path):
            document = await self.service.read(path, access)
        if document.data is None:
            self._missing_directories[path] = await run_sync(disk.find_missing_directory, path)
        return await run_sync(document.get_visible_text)

    async def _prepare_write(self, path: str, access: FileAccess, content: str) -> Json:
        """Adds to `content` what has changed since the model saw the file, before the approval."""
        current = await self._read_text(path, access)
        seen = await self._merge_bases.compute_base(path)
        if current is not None and seen is not None:
            with name_file_in_errors("write", path):
                merged = await run_sync(_merge_edit, seen, current, content)
                if normalize_text(merged) == normalize_text(current) != normalize_text(content):
                    raise InvalidInputError("it has changed since it was read. Read it again")
                content = merged
        return {"base": current, "content": content}

    async def _write(self, path: str, access: FileAccess, content: str, extension: Json) -> None:
        """Merges with the base that the bridge names, or else with what the agent last read."""
        base = (
            extension["base"] if "base" in extension else await self._merge_bases.compute_base(path)
        )
        has_base = base is not None or "base" in extension or path in self._missing_directories

        def apply_edit(document: Document) -> bytes:
            current = document.get_visible_text()
            return document.encode_edit(
                _merge_edit(base, current, content) if has_base else content
            )

        with name_file_in_errors("write", path):
            directory = self._missing_directories.get(path) or await run_sync(
                disk.find_missing_directory, path
            )
            record = partial(self._record_write, path, directory, self._get_turn_index())
            await self.service.update(path, access, apply_edit, record)
        self._missing_directories.pop(path, None)

    def _record_write(
        self, path: str, directory: str | None, turn_index: int, old: Document, new: bytes | None
    ) -> None:
        self.change_log.record_change(
            path,
            old.build_file(old.data),
            old.build_file(new),
            turn_index=turn_index,
            created_directory=directory,
        )

    def _get_turn_index(self) -> int:
        return self._recorder.record.turn_count - 1

    def _show_gap(self, message: str) -> None:
        self._recorder.emit_update(build_notice("warning", "Undo is incomplete.", message))


def _merge_edit(base: str | None, current: str | None, content: str) -> str:
    try:
        return merge_text(base, current, content)
    except MergeConflictError as error:
        raise InvalidInputError(
            f"{error} since it was read, so nothing was written."
            " Read it again, and keep that change"
        ) from None
