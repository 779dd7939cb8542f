"""A temporary session, which shows what an agent offers and is not stored."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio

from acp_server.agents.interface import OpenedSession, SessionDriver, SessionSetup
from acp_server.errors import BrokerError
from acp_server.processes.agent_connection import AgentConnection
from acp_server.processes.pool import ProcessPool

_CLOSE_TIMEOUT_SECONDS = 5


@asynccontextmanager
async def open_probe_session(
    pool: ProcessPool, driver: SessionDriver, setup: SessionSetup
) -> AsyncIterator[tuple[AgentConnection, OpenedSession]]:
    launch = await driver.get_launch_spec(setup)
    async with pool.borrow(launch, setup.context.settings, opens_session=True) as agent:
        try:
            yield agent, await driver.open_session(agent, setup, None)
        finally:
            if driver.agent_session_id:
                with (
                    anyio.move_on_after(_CLOSE_TIMEOUT_SECONDS, shield=True),
                    suppress(BrokerError),
                ):
                    await driver.close_session(agent)
