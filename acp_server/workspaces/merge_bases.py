"""The text of each file as the model knows it, which is the merge base of a whole-file write."""

from anyio.to_thread import run_sync

from acp_server.storage.records import FileChange, FileRead
from acp_server.storage.store import Store
from acp_server.workspaces.encoding import decode_visible_text
from acp_server.workspaces.merge import MergeConflictError, merge_text


class MergeBases:
    """A base is derived from the change log, so it follows reloads, forks and rewinds."""

    def __init__(self, store: Store, session_id: str) -> None:
        self._store = store
        self._session_id = session_id

    def record_read(self, turn_index: int, path: str, text: str | None) -> None:
        """`text` is None if the file does not exist."""
        data = None if text is None else text.encode(errors="surrogatepass")
        digest = None if data is None else self._store.blobs.put(self._session_id, data)
        self._store.changes.append(self._session_id, FileRead(turn_index, path, digest))

    async def compute_base(self, path: str) -> str | None:
        """Returns the last read of `path` with the session's later changes, or None if unknown."""
        await self._store.flush()
        base = None
        for entry in await self._store.changes.list_since_last_read(self._session_id, path):
            if isinstance(entry, FileChange):
                before, after = [
                    version and await self._store.blobs.require(version[0])
                    for version in (entry.before, entry.after)
                ]
                base = await run_sync(_apply_change, base, before, after)
            elif entry.digest:
                base = (await self._store.blobs.require(entry.digest)).decode(
                    errors="surrogatepass"
                )
        return base


def _apply_change(base: str | None, before: bytes | None, after: bytes | None) -> str | None:
    """The model knows of the change, but not of the user's edits that both its sides contain."""
    if after is None:
        return None
    if base is None or before is None:
        return decode_visible_text(after)
    try:
        return merge_text(decode_visible_text(before), base, decode_visible_text(after))
    except MergeConflictError:
        return base  # A write of those lines then conflicts, and the model reads the file again.
