"""`_broker/live`, and `_broker/live_changed` for the clients that subscribe to it."""

from contextlib import suppress

import anyio.to_thread

from acp_server.client_context import ClientContext
from acp_server.concurrency import start_supervised
from acp_server.identity import homes
from acp_server.identity.live import LiveSessionReader
from acp_server.protocol.content import Json
from acp_server.sessions.client import Client
from acp_server.sessions.services import Services, flush_briefly
from acp_server.storage.errors import StorageError

_POLL_INTERVAL_SECONDS = 0.5


class LiveSessions:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._readers: dict[tuple[str, ...], LiveSessionReader] = {}
        # Each subscriber, with the entries that it was last sent.
        self._subscribers: dict[Client, list[Json]] = {}
        self._is_polling = False

    async def list_entries(self, context: ClientContext, *, rescan: bool = False) -> list[Json]:
        key = homes.list_agent_homes(context.env)
        reader = self._readers.setdefault(key, LiveSessionReader(context.env))
        await flush_briefly(self._services)
        locks = await self._services.store.locks.list()
        return await anyio.to_thread.run_sync(reader.list_entries, locks, rescan)

    def subscribe(self, client: Client, known_entries: list[Json]) -> None:
        self._subscribers[client] = known_entries
        if not self._is_polling:
            self._is_polling = True
            start_supervised(self._services.tasks, self._poll_changes)

    def unsubscribe(self, client: Client) -> None:
        self._subscribers.pop(client, None)

    async def _poll_changes(self) -> None:
        try:
            while self._subscribers:
                await self._services.clock.sleep(_POLL_INTERVAL_SECONDS)
                for client in list(self._subscribers):
                    with suppress(StorageError):
                        await self._notify_if_changed(client)
        finally:
            self._is_polling = False

    async def _notify_if_changed(self, client: Client) -> None:
        entries = await self.list_entries(client.context)
        if not client.is_connected:
            self.unsubscribe(client)
        elif self._subscribers.get(client, entries) != entries:
            self._subscribers[client] = entries
            client.connection.send_notification("_broker/live_changed", {"sessions": entries})
