"""Records a session's file changes, and computes their net effect on each file."""

from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from anyio.to_thread import run_sync

from acp_server.protocol.content import Json
from acp_server.storage.records import FileChange, TrackingGap
from acp_server.storage.store import Store
from acp_server.workspaces import disk, encoding, hunks
from acp_server.workspaces.disk import DiskFile
from acp_server.workspaces.editor import to_client_path
from acp_server.workspaces.merge import MergeConflictError, merge_bytes

type ChangeFilter = Callable[[FileChange], bool]


class NetChange(NamedTuple):
    """What several changes did to one file. Both sides have the user's edits between them."""

    path: str
    old: DiskFile | None
    new: DiskFile | None
    # The content after the last revert that came later, or else `new`.
    latest: DiskFile | None
    created_directory: str | None
    # Set if the user's edits cannot be separated from the changes. `old` then lacks those edits.
    conflict: str | None

    def describe(self, directories: tuple[str, ...], include_texts: bool) -> Json:
        """Returns a `File` of `_broker/changes`. Run it in a thread."""
        old, new, latest = (get_data(file) or b"" for file in (self.old, self.new, self.latest))
        is_binary = encoding.is_binary(old) or encoding.is_binary(new)
        described = [] if is_binary else hunks.describe_hunks(old, new, latest)
        prefixes = [line[0] for hunk in described for line in hunk["lines"]]
        texts = {
            name: encoding.decode_visible_text(file.data) if file and not is_binary else None
            for name, file in (("oldText", self.old), ("newText", self.new))
            if include_texts
        }
        return {
            "path": to_client_path(self.path, directories),
            "status": "created" if not self.old else "modified" if self.new else "deleted",
            "isBinary": is_binary,
            "isReverted": all(hunk["isReverted"] for hunk in described)
            if described
            else not disk.are_different(self.latest, self.old),
            "additions": prefixes.count("+"),
            "deletions": prefixes.count("-"),
            "hunks": described,
            **texts,
        }


class ChangeLog:
    def __init__(self, store: Store, session_id: str) -> None:
        self._store = store
        self._session_id = session_id

    def record_change(
        self,
        path: str,
        before: DiskFile | None,
        after: DiskFile | None,
        *,
        turn_index: int | None = None,
        revert_id: str | None = None,
        created_directory: str | None = None,
    ) -> None:
        before_version, after_version = (
            file and (self._store.blobs.put(self._session_id, file.data), file.mode)
            for file in (before, after)
        )
        change = FileChange(
            turn_index, path, before_version, after_version, revert_id, created_directory
        )
        self._store.changes.append(self._session_id, change)

    def record_gap(self, turn_index: int, message: str) -> None:
        self._store.changes.append(self._session_id, TrackingGap(turn_index, message))

    async def describe_changes(
        self, turn_indexes: range, path: str | None = None, directories: tuple[str, ...] = ()
    ) -> Json:
        """Returns the result of `_broker/changes`, with paths below the client's `directories`."""
        files = [
            await run_sync(change.describe, directories, path is not None)
            async for change in self.iterate_net_changes(select_turns(turn_indexes, path))
        ]
        return {"files": files, "warnings": await self.list_warnings(turn_indexes)}

    async def find_last_revert_id(self) -> str | None:
        entries = reversed(await self._store.changes.list(self._session_id))
        changes = (entry for entry in entries if isinstance(entry, FileChange))
        return next((change.revert_id for change in changes if change.revert_id), None)

    async def list_warnings(self, turn_indexes: range) -> list[str]:
        """Says which changes of those turns the log lacks."""
        warnings = [
            f"Turn {entry.turn_index + 1}: {entry.message}"
            for entry in await self._store.changes.list(self._session_id)
            if isinstance(entry, TrackingGap) and entry.turn_index in turn_indexes
        ]
        first_turns = await self._store.turns.list(self._session_id, turn_indexes.start, limit=1)
        if first_turns and first_turns[0].history_position is None:
            warnings.append("The files of turns that version 0.1 stored cannot be restored.")
        return list(dict.fromkeys(warnings))

    async def iterate_net_changes(self, is_selected: ChangeFilter) -> AsyncIterator[NetChange]:
        """Yields one item for each file that the selected changes leave different, by path."""
        await self._store.flush()
        changes_by_path: dict[str, list[FileChange]] = {}
        for entry in await self._store.changes.list(self._session_id):
            if isinstance(entry, FileChange):
                changes_by_path.setdefault(entry.path, []).append(entry)
        for _, changes in sorted(changes_by_path.items()):
            if selected := list(filter(is_selected, changes)):
                last = next(
                    change
                    for change in reversed(changes)
                    if change.revert_id or change is selected[-1]
                )
                net_change = await self._combine_changes(selected, last)
                if disk.are_different(net_change.old, net_change.new):
                    yield net_change

    async def _combine_changes(self, changes: list[FileChange], last: FileChange) -> NetChange:
        # A change that starts from the previous one's result needs no merge.
        spans: list[FileChange] = []
        for change in changes:
            if spans and _get_digest(spans[-1].after) == _get_digest(change.before):
                change = change._replace(before=spans.pop().before)
            spans.append(change)
        new, first = await self._load(spans[-1].after), await self._load(spans[0].before)
        latest = new if last.after == spans[-1].after else await self._load(last.after)
        old, conflict = first, None
        if len(spans) > 1:
            try:
                data = get_data(new)
                for span in reversed(spans):
                    after, before = await self._load(span.after), await self._load(span.before)
                    data = await run_sync(merge_bytes, get_data(after), data, get_data(before))
                template = first or new or after
                old = template._replace(data=data) if template and data is not None else None
            except MergeConflictError as error:
                conflict = str(error)
        directory = next(filter(None, (change.created_directory for change in changes)), None)
        return NetChange(last.path, old, new, latest, directory, conflict)

    async def _load(self, version: tuple[str, int] | None) -> DiskFile | None:
        return version and DiskFile(await self._store.blobs.require(version[0]), version[1])


def select_turns(turn_indexes: range, path: str | None = None) -> ChangeFilter:
    """Selects the agent's changes in those turns, to all files or to `path`."""
    return lambda change: (
        change.turn_index is not None
        and change.turn_index in turn_indexes
        and path in (None, change.path)
    )


def get_data(file: DiskFile | None) -> bytes | None:
    return file.data if file else None


def _get_digest(version: tuple[str, int] | None) -> str | None:
    return version[0] if version else None
