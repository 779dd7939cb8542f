"""The turns of each session."""

from acp_server.storage.reader import ReaderPool
from acp_server.storage.records import TurnRecord
from acp_server.storage.sql import fetch_value, replace_surrogates
from acp_server.storage.tables import session_operations, turn_rows
from acp_server.storage.writer import Writer


class TurnRepository:
    def __init__(self, writer: Writer, readers: ReaderPool) -> None:
        self._writer = writer
        self._readers = readers

    def save(self, turn: TurnRecord) -> None:
        """Queues an insert or replacement of the turn at `turn.index`."""
        row = turn_rows.encode_turn(turn)
        self._writer.enqueue(turn_rows.upsert_turns, row, turn.session_id, len(row[-1]))

    async def list(
        self, session_id: str, start_index: int = 0, limit: int = -1
    ) -> list[TurnRecord]:
        """A negative `limit` is no limit."""
        return await self._readers.run(turn_rows.select_turns, session_id, start_index, limit)

    async def find_index(self, session_id: str, turn_id: str) -> int | None:
        sql = "SELECT turn_index FROM turns WHERE session_id = ? AND id = ?"
        index: int | None = await self._readers.run(
            fetch_value, sql, session_id, replace_surrogates(turn_id)
        )
        return index

    async def truncate(self, session_id: str, index: int) -> None:
        """Removes the turns from `index` on and all later events, and lowers `turn_count`.

        The agent history is cut at the first removed turn that has a `history_position`.
        """
        if index < 0:
            raise ValueError(f"index must not be negative, got {index}.")
        await self._writer.run(session_operations.truncate_session, session_id, index)
