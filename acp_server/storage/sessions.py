"""The session records, and operations on whole sessions."""

from collections.abc import Iterable

from acp_server.storage.reader import ReaderPool
from acp_server.storage.records import SessionOrigin, SessionRecord
from acp_server.storage.sql import fetch_column, fetch_value, replace_surrogates
from acp_server.storage.tables import session_operations, session_queries, session_rows
from acp_server.storage.tables.session_queries import PageCursor, SessionFilter
from acp_server.storage.writer import Writer


class SessionRepository:
    def __init__(self, writer: Writer, readers: ReaderPool) -> None:
        self._writer = writer
        self._readers = readers

    def save(self, record: SessionRecord) -> None:
        """Queues an insert or update. An existing title is kept: use `set_title`."""
        row = session_rows.encode_session(record)
        self._writer.enqueue(session_rows.upsert_sessions, row, row.id, len(row.details))

    def set_title(self, session_id: str, title: str) -> None:
        value = (session_id, replace_surrogates(title))
        self._writer.enqueue(session_rows.update_titles, value, session_id, len(title))

    def save_external(self, records: Iterable[SessionRecord]) -> None:
        """Queues external records. Of an existing one, only `updated_at` changes.

        A session that is stored in full is not changed.
        """
        for record in records:
            row = session_rows.encode_session(record)._replace(is_external=True)
            self._writer.enqueue(session_rows.upsert_external_sessions, row, None, len(row.details))

    def delete_external(self, session_ids: Iterable[str]) -> None:
        """Queues the deletion of those of `session_ids` that are external."""
        for session_id in session_ids:
            self._writer.enqueue(session_operations.delete_external_sessions, session_id, None)

    async def get(self, session_id: str) -> SessionRecord | None:
        return await self._readers.run(session_queries.select_session, session_id)

    async def list_page(
        self,
        limit: int,
        *,
        agent: str | None = None,
        cwd: str | None = None,
        after: PageCursor | None = None,
        query: str = "",
        include_empty: bool = False,
        exclude_origins: Iterable[SessionOrigin] = (),
        subdirectory: str | None = None,
    ) -> list[SessionRecord]:
        """Returns up to `limit` records, newest first, after the cursor `(updated_at, id)`.

        A session without turns, title or lock is omitted unless `include_empty`. Each word of
        `query` must start a word in the title or in a compacted turn's user or agent text.
        """
        filters = SessionFilter(
            agent, cwd, after, query, include_empty, tuple(exclude_origins), subdirectory
        )
        return await self._readers.run(session_queries.select_page, limit, filters)

    async def delete(self, session_id: str) -> None:
        """Deletes the session and its lock, and erases its text from the file and the WAL.

        Its queued and later writes are discarded, until its lock is acquired again.
        """
        await self._writer.run(
            session_operations.delete_session, session_id, deleted_session_id=session_id
        )

    async def fork(
        self, parent_id: str, record: SessionRecord, turn_count: int | None = None
    ) -> None:
        """Saves `record` with copies of the parent's first `turn_count` turns, or of all.

        The stored `turn_count` is the number of copied turns. They get new ids and keep their
        state. The agent history is copied as far as `turns.truncate` would keep it.
        """
        if turn_count is not None and turn_count < 0:
            raise ValueError(f"turn_count must not be negative, got {turn_count}.")
        row = session_rows.encode_session(record)
        await self._writer.run(
            session_operations.fork_session, parent_id, row, turn_count, opened_session_id=row.id
        )

    async def get_external_ids(self) -> set[str]:
        sql = "SELECT id FROM session_records WHERE is_external"
        return set(await self._readers.run(fetch_column, sql))

    async def get_update_times(self) -> dict[str, float | None]:
        """Returns `updated_at` for each external session, and None for each other session."""
        sql = "SELECT id, iif(is_external, updated_at, NULL) FROM session_records"
        return await self._readers.run(lambda connection: dict(connection.execute(sql)))

    async def list_directories(self) -> list[str]:
        """Returns the distinct working directories, with symlinks resolved."""
        sql = "SELECT DISTINCT real_cwd FROM session_records"
        return await self._readers.run(fetch_column, sql)

    async def find_expired(
        self, agent: str, cwd: str, older_than: float | None, keep_newest: int | None
    ) -> list[str]:
        """Returns the ids updated before `older_than`, or beyond the `keep_newest` with turns.

        External sessions never expire.
        """
        return await self._readers.run(
            session_queries.select_expired_ids, agent, cwd, older_than, keep_newest
        )

    async def count(self) -> int:
        return int(await self._readers.run(fetch_value, "SELECT count(*) FROM session_records"))
