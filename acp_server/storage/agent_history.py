"""The append-only byte log from which a driver rebuilds the agent's own session file."""

from acp_server.storage.reader import ReaderPool
from acp_server.storage.tables import history_rows
from acp_server.storage.writer import Writer


class AgentHistory:
    """A position is a count of entries. Each `append` adds one, even with empty `data`."""

    def __init__(self, writer: Writer, readers: ReaderPool) -> None:
        self._writer = writer
        self._readers = readers

    def append(self, session_id: str, data: bytes) -> None:
        entry = (session_id, bytes(data))
        self._writer.enqueue(history_rows.append_entries, entry, session_id, len(data))

    async def get_position(self, session_id: str) -> int:
        return await self._readers.run(history_rows.select_position, session_id)

    async def read(self, session_id: str, end_position: int | None = None) -> bytes:
        """Returns the first `end_position` entries, or all entries, concatenated."""
        return await self._readers.run(history_rows.select_bytes, session_id, end_position)
