"""A session's runtime sidecar, which names the process that serves it."""

import os
from contextlib import suppress

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup

from acp_server.agents.interface import SessionDriver, SessionSetup
from acp_server.concurrency import start_supervised
from acp_server.errors import SessionInUseError
from acp_server.identity import scan, sidecar
from acp_server.processes.agent_connection import AgentConnection
from acp_server.protocol.content import Json


class SessionIdentity:
    def __init__(self, session_id: str, driver: SessionDriver, tasks: TaskGroup) -> None:
        # The content of the sidecar, or None while the session has no process.
        self.record: Json | None = None
        self._session_id = session_id
        self._driver = driver
        self._tasks = tasks
        self._directory: str | None = None
        self._written = anyio.Event()

    def announce(self, agent: AgentConnection, setup: SessionSetup) -> None:
        """Writes the sidecar in the background."""
        cwd, version = setup.workspace.cwd, agent.launch.version
        self.record = sidecar.build_record(agent.pid, self._session_id, cwd, version)
        self._written = anyio.Event()
        start_supervised(self._tasks, self._write_sidecar, self.record, setup)

    async def wait_until_written(self) -> None:
        await self._written.wait()

    async def ensure_written(self, setup: SessionSetup) -> None:
        """Writes the sidecar again if it was removed while the agent opened the session."""
        await self.wait_until_written()
        if self.record and self._directory:
            path = os.path.join(self._directory, sidecar.NAME)
            if not await anyio.to_thread.run_sync(os.path.exists, path):
                await self._write_sidecar(self.record, setup)

    async def withdraw(self, agent: AgentConnection) -> None:
        """Removes the sidecar. After a crash it stays, as its contract says."""
        self.record = None
        await self.wait_until_written()
        if self._directory and agent.is_running:
            await anyio.to_thread.run_sync(sidecar.remove_sidecar, self._directory, agent.pid)

    async def require_no_terminal(self) -> None:
        """Raises if a terminal has resumed the session, and so has replaced the sidecar."""
        if self._directory and (
            record := await anyio.to_thread.run_sync(scan.read_terminal_sidecar, self._directory)
        ):
            raise SessionInUseError(record["pid"], "a terminal")

    async def _write_sidecar(self, record: Json, setup: SessionSetup) -> None:
        def write_files() -> None:
            with suppress(OSError):  # A failure never blocks the session.
                self._directory = self._driver.get_sidecar_directory(setup)
                sidecar.write_sidecar(self._directory, record, brokered=True)

        try:
            await anyio.to_thread.run_sync(write_files)
        finally:
            self._written.set()
