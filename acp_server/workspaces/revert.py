"""Undoes recorded changes in all of their files, or in none."""

import logging
import os
import stat
import uuid
from functools import partial
from typing import NamedTuple

import anyio
from anyio.to_thread import run_sync

from acp_server.errors import BrokerError
from acp_server.workspaces import disk
from acp_server.workspaces.change_log import ChangeLog, NetChange, get_data
from acp_server.workspaces.disk import DiskFile
from acp_server.workspaces.file_service import (
    Document,
    FileAccess,
    FileService,
    name_file_in_errors,
)
from acp_server.workspaces.merge import MergeConflictError, merge_bytes

log = logging.getLogger(__name__)

_EXECUTE_BITS = 0o111


class RevertResult(NamedTuple):
    # None if every change had already been undone.
    revert_id: str | None
    paths: list[str]


class Reverter:
    def __init__(self, files: FileService, change_log: ChangeLog, access: FileAccess) -> None:
        self._files = files
        self._change_log = change_log
        self._access = access

    async def find_pending(self, changes: list[NetChange]) -> list[NetChange]:
        """Returns those of `changes` whose revert alters a file. Raises if any conflicts."""
        pending, conflicts = [], {}
        for change in changes:
            with name_file_in_errors("revert", change.path):
                # A directory that has become a symlink could lead out of the workspace.
                if await run_sync(os.path.realpath, change.path) != change.path:
                    raise BrokerError("it is now reached through a symlink")
                document = await self._files.read(change.path, self._access)
                try:
                    data = await run_sync(_merge_inverse, change, document)
                except MergeConflictError as error:
                    conflicts[change.path] = error
                    continue
            is_missing = data is not None and document.saved is None
            if data != document.data or is_missing or _get_restored_mode(change, document.saved):
                pending.append(change)
        if conflicts:
            causes = "; ".join(f"{path}: {error}" for path, error in conflicts.items())
            message = f"Nothing was reverted, because of later edits. {causes}."
            raise BrokerError(message, {"paths": list(conflicts)})
        return pending

    async def revert(self, changes: list[NetChange]) -> RevertResult:
        pending = await self.find_pending(changes)
        applied: list[NetChange] = []
        with anyio.CancelScope(shield=True):
            try:
                # Deletions come last, so that a directory is removed only if it stays empty.
                for change in sorted(pending, key=lambda change: change.old is None):
                    applied += await self._revert_file(change)
            except BrokerError:
                for change in reversed(applied):
                    try:
                        await self._revert_file(change)
                    except BrokerError as error:
                        log.warning("Rolling back a revert failed: %s", error)
                raise
        revert_id = str(uuid.uuid4()) if applied else None
        for change in applied:
            self._change_log.record_change(
                change.path,
                change.old,
                change.new,
                revert_id=revert_id,
                created_directory=change.created_directory,
            )
        return RevertResult(revert_id, sorted(change.path for change in applied))

    async def _revert_file(self, change: NetChange) -> list[NetChange]:
        """Returns the change that it made, if any."""
        path, written = change.path, []
        mode = change.old.mode if change.old else disk.DEFAULT_MODE
        with name_file_in_errors("revert", path):
            missing_directory = await run_sync(disk.find_missing_directory, path)
            try:
                await self._files.update(
                    path,
                    self._access,
                    partial(_merge_inverse, change),
                    lambda document, data: written.append((document, data)),
                    mode,
                )
            except MergeConflictError as error:
                raise BrokerError(str(error), {"paths": [path]}) from None
            saved = await run_sync(disk.read_file, path)
            restored_mode = _get_restored_mode(change, saved)
            if restored_mode:
                await run_sync(os.chmod, path, restored_mode)
            if saved is None and change.created_directory:
                await run_sync(disk.remove_empty_directories, path, change.created_directory)
        before = after = saved
        if written:
            document, data = written[0]
            before = document.build_file(document.data if document.saved else None)
            after = saved._replace(data=data) if saved and data is not None else None
        if after and restored_mode:
            after = after._replace(mode=restored_mode)
        made = NetChange(path, before, after, after, missing_directory, None)
        return [made] if disk.are_different(before, after) else []


def _merge_inverse(change: NetChange, document: Document) -> bytes | None:
    if change.conflict and document.data != get_data(change.old):
        raise MergeConflictError(change.conflict)
    # An editor can keep the buffer of a deleted file.
    is_deleted = document.saved is None and document.data == get_data(change.old)
    return merge_bytes(
        get_data(change.new), None if is_deleted else document.data, get_data(change.old)
    )


def _get_restored_mode(change: NetChange, current: DiskFile | None) -> int | None:
    """Returns the mode to set, if the change has altered whether the file is executable."""
    old, new = change.old, change.new
    if not (old and current and (old.mode ^ current.mode) & stat.S_IXUSR):
        return None
    if new and not (old.mode ^ new.mode) & stat.S_IXUSR:
        return None
    readers = (current.mode >> 2) & _EXECUTE_BITS
    return current.mode | readers if old.mode & stat.S_IXUSR else current.mode & ~_EXECUTE_BITS
