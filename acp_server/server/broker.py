"""The broker as a whole: its parts, its idleness and its shutdown."""

from collections.abc import Callable

import anyio
from anyio.abc import TaskGroup

from acp_server.agents.interface import AgentResolver
from acp_server.clock import Clock
from acp_server.concurrency import Signal
from acp_server.errors import BrokerError
from acp_server.processes.pool import ProcessPool
from acp_server.processes.process import Spawner
from acp_server.sessions.client import Client
from acp_server.sessions.history import SessionHistory
from acp_server.sessions.live import LiveSessions
from acp_server.sessions.manager import SessionManager
from acp_server.sessions.services import Services
from acp_server.storage.store import Store

_CLOSE_TIMEOUT_SECONDS = 5
_DRAIN_TIMEOUT_SECONDS = 1
_QUIET_SECONDS = 1


class Broker:
    def __init__(
        self,
        tasks: TaskGroup,
        store: Store,
        create_resolver: Callable[[ProcessPool], AgentResolver],
        spawner: Spawner,
        clock: Clock,
    ) -> None:
        self.clients: set[Client] = set()
        self.stop_requested = anyio.Event()
        # Notified when a client connects or disconnects, or an agent exits.
        self.membership_changed = Signal()
        pool = ProcessPool(tasks, spawner, clock, self.membership_changed.notify)
        self.services = Services(tasks, clock, pool, store, create_resolver(pool))
        self.manager = SessionManager(self.services)
        self.live = LiveSessions(self.services)
        self.history = SessionHistory(self.services, self.manager, self.live)

    async def wait_until_quiet(self) -> None:
        """Returns shortly after the next change of membership, once no session is at work."""
        await self.membership_changed.wait()
        await self.services.clock.sleep(_QUIET_SECONDS)
        while any(session.is_busy for session in self.manager.sessions.values()):
            await self.services.clock.sleep(_QUIET_SECONDS)

    async def wait_until_idle(self, seconds: float) -> None:
        """Returns when there has been no client and no agent for `seconds`."""
        while True:
            if self.clients or not self.services.pool.is_empty:
                await self.membership_changed.wait()
                continue
            with self.services.clock.move_on_after(seconds) as timer:
                await self.membership_changed.wait()
            if timer.cancelled_caught:
                return

    async def shut_down(self) -> None:
        error = BrokerError("The broker was stopped. Load the session again to continue.")
        with self.services.clock.move_on_after(_CLOSE_TIMEOUT_SECONDS):
            await self.manager.close_all(error)
        await self.services.pool.stop_all()  # This also ends whatever a session still waits for.
        with self.services.clock.move_on_after(_CLOSE_TIMEOUT_SECONDS):
            await self.manager.close_all(error)
        with self.services.clock.move_on_after(_DRAIN_TIMEOUT_SECONDS):
            for client in list(self.clients):
                await client.connection.drain()
