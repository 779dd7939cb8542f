"""Sends an open session's stored events to a client, and compacts them while nobody reads."""

from collections.abc import Iterator
from contextlib import contextmanager

from acp_server.sessions.command_queue import CommandQueue
from acp_server.sessions.recorder import SessionRecorder
from acp_server.sessions.replay import ReplayEnd, read_update_pages
from acp_server.sessions.subscribers import Subscriber, SubscriberSet
from acp_server.storage.store import Store


class HistorySender:
    def __init__(
        self,
        store: Store,
        recorder: SessionRecorder,
        subscribers: SubscriberSet,
        commands: CommandQueue,
    ) -> None:
        self._store = store
        self._recorder = recorder
        self._subscribers = subscribers
        self._commands = commands
        self._reader_count = 0

    async def send_history(self, subscriber: Subscriber) -> None:
        """Later updates are buffered until `subscriber` is activated."""
        with self.suspend_compaction():
            end = await self._commands.submit(self._find_replay_end, subscriber).get_result()
            connection = subscriber.client.connection
            async for updates in read_update_pages(self._store, self._recorder.record.id, end):
                await connection.drain()
                for update in updates:
                    connection.send_line(subscriber.encode_update(update, is_replay=True))

    @contextmanager
    def suspend_compaction(self) -> Iterator[None]:
        """For a reader of the stored events, under whose cursor a compaction would move them."""
        self._reader_count += 1
        try:
            yield
        finally:
            self._reader_count -= 1

    def schedule_compaction(self) -> None:
        self._commands.submit(self._compact_turns)

    async def _compact_turns(self) -> None:
        if not self._reader_count:
            await self._recorder.compact_turns()

    async def _find_replay_end(self, subscriber: Subscriber) -> ReplayEnd:
        # There is no `await` between these, so every update is either replayed or live.
        self._subscribers.begin_buffering(subscriber)
        turn = self._recorder.running_turn
        last_sequence = await self._store.events.get_last_sequence(self._recorder.record.id)
        return ReplayEnd(last_sequence, turn.index if turn else None)
