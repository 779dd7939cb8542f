"""Records what a session's shell commands change, within a time limit for each command."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio
from anyio.to_thread import run_sync

from acp_server.client_context import ClientContext, Workspace
from acp_server.clock import Clock
from acp_server.files import is_within
from acp_server.protocol.content import format_count
from acp_server.workspaces.change_log import ChangeLog
from acp_server.workspaces.file_service import FileService
from acp_server.workspaces.git_snapshot import GitSnapshot, NoRepositoryError, NotTrackedError

_MAX_LISTED_PATHS = 5


class CommandTracker:
    """Commands that overlap share one comparison, from the first start to the last end."""

    def __init__(
        self,
        files: FileService,
        change_log: ChangeLog,
        clock: Clock,
        show_gap: Callable[[str], None],
    ) -> None:
        self._files = files
        self._change_log = change_log
        self._clock = clock
        self._show_gap = show_gap
        self._lock = anyio.Lock(fast_acquire=True)
        self._snapshots: list[GitSnapshot] = []
        self._command_count = 0
        self._turn_index = -1
        self._timeout_seconds = 0.0
        # After a failure, the rest of the turn does not pay for more attempts.
        self._failed_turn_index = -1
        self._subject = "The changes of shell commands"
        # Not None from `start_turn` until `expect_changes`. Each has a message and `is_shown`.
        self._deferred_gaps: list[tuple[str, bool]] | None = None

    async def start_turn(
        self, turn_index: int, context: ClientContext, workspace: Workspace
    ) -> None:
        """Treats the turn as one command, for an agent that does not wait before it writes."""
        self._subject, self._deferred_gaps = "The changes that the agent makes on disk", []
        await self.start_command(turn_index, context, workspace)

    def expect_changes(self) -> None:
        """Without this call, whatever changes after `start_turn` is not the agent's work."""
        gaps, self._deferred_gaps = self._deferred_gaps, None
        for message, is_shown in gaps or []:
            self._report_gap(message, is_shown=is_shown)

    async def start_command(
        self, turn_index: int, context: ClientContext, workspace: Workspace
    ) -> None:
        async with self._lock:
            self._command_count += 1
            if self._command_count > 1 or turn_index == self._failed_turn_index:
                return
            self._turn_index, started_at = turn_index, self._clock.get_time()
            timeout_seconds = self._timeout_seconds = context.settings.command_tracking_seconds
            # The comparison after the command takes about as long.
            async with self._handle_failure(timeout_seconds / 2):
                for directory in await run_sync(_list_roots, workspace):
                    await self._capture(GitSnapshot(directory, context.env))
            self._timeout_seconds -= self._clock.get_time() - started_at

    async def end_command(self) -> None:
        async with self._lock:
            self._command_count = max(self._command_count - 1, 0)
            if not self._command_count:
                await self._record_changes()

    async def end_all_commands(self) -> None:
        async with self._lock:
            self._command_count = 0
            if self._deferred_gaps is not None:
                self._deferred_gaps = None
                await self._close_snapshots()
            await self._record_changes()
            self._failed_turn_index = -1

    async def _capture(self, snapshot: GitSnapshot) -> None:
        self._snapshots.append(snapshot)
        self._files.snapshots.add(snapshot)
        try:
            await snapshot.capture()
        except NoRepositoryError as error:
            self._snapshots.remove(snapshot)
            self._report_gap(self._describe_gap(error), is_shown=False)

    async def _record_changes(self) -> None:
        if not self._snapshots:
            return
        async with self._handle_failure(self._timeout_seconds):
            for snapshot in self._snapshots:
                changes, skipped_paths = await snapshot.find_changes()
                for path, before, after, directory in changes:
                    self._change_log.record_change(
                        path,
                        before,
                        after,
                        turn_index=self._turn_index,
                        created_directory=directory,
                    )
                if skipped_paths:
                    names = ", ".join(skipped_paths[:_MAX_LISTED_PATHS])
                    message = (
                        f"A command's changes to {format_count(len(skipped_paths), 'path')} are not"
                    )
                    self._change_log.record_gap(self._turn_index, f"{message} tracked: {names}.")
        await self._close_snapshots()

    @asynccontextmanager
    async def _handle_failure(self, timeout_seconds: float) -> AsyncIterator[None]:
        """Is shielded, so that a cancelled turn leaves no half-made snapshot."""
        cause: object = "comparing the files takes longer than `command_tracking_seconds`"
        with anyio.CancelScope(shield=True):
            try:
                with self._clock.move_on_after(timeout_seconds):
                    yield
                    cause = None
            except* (NotTrackedError, OSError) as group:
                cause = group.exceptions[0]
            if cause:
                await self._close_snapshots()
                self._failed_turn_index = self._turn_index
                self._report_gap(self._describe_gap(cause), is_shown=True)

    def _describe_gap(self, cause: object) -> str:
        return f"{self._subject} are not tracked, because {cause}."

    def _report_gap(self, message: str, *, is_shown: bool) -> None:
        if self._deferred_gaps is not None:
            self._deferred_gaps.append((message, is_shown))
            return
        self._change_log.record_gap(self._turn_index, message)
        if is_shown:
            self._show_gap(message)

    async def _close_snapshots(self) -> None:
        with anyio.CancelScope(shield=True):
            while self._snapshots:
                snapshot = self._snapshots.pop()
                self._files.snapshots.discard(snapshot)
                await run_sync(snapshot.close)


def _list_roots(workspace: Workspace) -> list[str]:
    """Returns the workspace's real directories, without those inside another."""
    roots: list[str] = []
    for path in sorted(map(os.path.realpath, (workspace.cwd, *workspace.additional_directories))):
        if not is_within(path, *roots):
            roots.append(path)
    return roots
