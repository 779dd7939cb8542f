"""The ACP updates that a session's clients were shown."""

from acp_server.jsonrpc.codec import encode
from acp_server.protocol.content import Json
from acp_server.storage.compaction import Transform, apply_compaction, plan_compaction
from acp_server.storage.reader import ReaderPool
from acp_server.storage.records import StoredEvent
from acp_server.storage.tables import event_rows
from acp_server.storage.writer import Writer

DEFAULT_PAGE_BYTES = 4 * 2**20


class EventLog:
    def __init__(self, writer: Writer, readers: ReaderPool) -> None:
        self._writer = writer
        self._readers = readers

    def append(self, session_id: str, turn_index: int | None, update: Json) -> None:
        """Queues `update`. `turn_index` is None for an update between turns."""
        body = encode(update)
        event = (session_id, turn_index, body)
        self._writer.enqueue(event_rows.append_events, event, session_id, len(body))

    async def read_page(
        self, session_id: str, after: int = 0, max_bytes: int = DEFAULT_PAGE_BYTES
    ) -> list[StoredEvent]:
        """Returns the events after sequence `after`: at most `max_bytes` of JSON, or one event."""
        return await self._readers.run(event_rows.select_page, session_id, after, max_bytes)

    async def read_turn(self, session_id: str, turn_index: int) -> list[Json]:
        return await self._readers.run(
            lambda connection: list(event_rows.iterate_turn(connection, session_id, turn_index))
        )

    async def compact_turn(self, session_id: str, turn_index: int, transform: Transform) -> None:
        """Flushes, replaces the turn's events by the output of `transform`, and indexes its text.

        `transform` runs in a worker thread and must not return more events than it receives. Its
        output takes the turn's first sequence numbers, so do not compact a turn while a
        `read_page` cursor is inside it.
        """
        await self._writer.flush()
        plan = await self._readers.run(plan_compaction, session_id, turn_index, transform)
        await self._writer.run(apply_compaction, plan)
