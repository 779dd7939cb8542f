"""The long-lived objects that all sessions use."""

from contextlib import suppress
from typing import NamedTuple

from anyio.abc import TaskGroup

from acp_server.agents.interface import AgentResolver
from acp_server.clock import Clock
from acp_server.processes.pool import ProcessPool
from acp_server.storage.errors import StorageError
from acp_server.storage.store import Store

_READ_FLUSH_TIMEOUT_SECONDS = 0.25


class Services(NamedTuple):
    tasks: TaskGroup
    clock: Clock
    pool: ProcessPool
    store: Store
    agents: AgentResolver


async def flush_briefly(services: Services) -> None:
    """Lets a read see this process's own writes, but not wait for a store that cannot take them."""
    with services.clock.move_on_after(_READ_FLUSH_TIMEOUT_SECONDS), suppress(StorageError):
        await services.store.flush()
