"""Keeps one agent process warm for each launch key, and stops those that are not needed."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto

import anyio
from anyio.abc import TaskGroup

from acp_server.clock import Clock
from acp_server.concurrency import StateMachine, start_supervised
from acp_server.errors import BrokerError
from acp_server.processes.agent_connection import AgentConnection
from acp_server.processes.process import Process, Spawner
from acp_server.processes.restart_policy import RestartPolicy
from acp_server.processes.spare import SpareSlot
from acp_server.processes.spawn import LaunchSpec
from acp_server.protocol.content import Json
from acp_server.settings import Settings

log = logging.getLogger(__name__)

# At this share of `sessions_per_child` the replacement starts, so that it is ready in time.
_REPLACEMENT_THRESHOLD = 0.75
# Keeps the start of a spare from competing with the first turn of the process before it.
_SPARE_DELAY_SECONDS = 1


class EntryState(Enum):
    # No lease. The process stops after `child_idle_seconds`.
    IDLE = auto()
    LEASED = auto()
    # Takes no new lease, and stops after the last one.
    RETIRED = auto()
    STOPPING = auto()


ENTRY_TRANSITIONS = {
    EntryState.IDLE: {EntryState.LEASED, EntryState.STOPPING},
    EntryState.LEASED: {EntryState.IDLE, EntryState.RETIRED, EntryState.STOPPING},
    EntryState.RETIRED: {EntryState.STOPPING},
    EntryState.STOPPING: {EntryState.STOPPING},
}


@dataclass
class _Entry:
    agent: AgentConnection
    settings: Settings
    idle_since: float
    state: StateMachine[EntryState] = field(default_factory=lambda: StateMachine(ENTRY_TRANSITIONS))
    lease_count: int = 0
    session_count: int = 0
    has_replacement: bool = False


class ProcessPool:
    def __init__(
        self, tasks: TaskGroup, spawner: Spawner, clock: Clock, on_exit: Callable[[], None]
    ) -> None:
        self._tasks = tasks
        self._spawner = spawner
        self._clock = clock
        self._on_exit = on_exit
        self._entries: dict[AgentConnection, _Entry] = {}
        self._restart_policy = RestartPolicy()
        self._spare_slot = SpareSlot(tasks, spawner, clock, on_exit)
        # A user with a single launch key has no use for a spare.
        self._first_key: str | None = None
        self._has_several_keys = False

    @property
    def is_empty(self) -> bool:
        return not self._entries and self._spare_slot.is_empty

    def describe_processes(self) -> list[Json]:
        processes: list[Json] = [
            {"pid": agent.pid, "cwd": agent.launch.cwd, "sessions": entry.lease_count}
            for agent, entry in self._entries.items()
            if agent.is_running
        ]
        if spare := self._spare_slot.get_process():
            processes.append(
                {"pid": spare.pid, "cwd": spare.launch.cwd, "sessions": 0, "isSpare": True}
            )
        return processes

    async def acquire(
        self, launch: LaunchSpec, settings: Settings, *, opens_session: bool = True
    ) -> AgentConnection:
        """Returns a lease on a process. It may still be starting; its requests wait for that."""
        if self._find_entry(launch) is None:
            delay = self._restart_policy.get_start_delay(launch, self._clock.get_time())
            if delay:
                await self._clock.sleep(delay)
        entry = self._find_entry(launch) or self._add_entry(self._start_process(launch), settings)
        self._add_lease(entry)
        entry.session_count += opens_session
        # An agent may never free a session's memory, so its process is replaced at this limit.
        limit = entry.settings.sessions_per_child
        if launch.is_single_use or entry.session_count >= limit:
            self._retire(entry)
        elif entry.session_count > max(_REPLACEMENT_THRESHOLD * limit, 1):
            self._start_replacement(entry)
        return entry.agent

    def release(self, agent: AgentConnection, *, retire: bool = False) -> None:
        if (entry := self._entries.get(agent)) is None:
            return
        entry.lease_count -= 1
        if retire or entry.state.is_in(EntryState.RETIRED):
            self._retire(entry)
        elif not entry.lease_count and entry.state.is_in(EntryState.LEASED):
            entry.state.move_to(EntryState.IDLE)
            entry.idle_since = self._clock.get_time()
            self._stop_surplus_entries(entry.settings.max_idle_children)

    @asynccontextmanager
    async def borrow(
        self, launch: LaunchSpec, settings: Settings, *, opens_session: bool = False
    ) -> AsyncIterator[AgentConnection]:
        agent = await self.acquire(launch, settings, opens_session=opens_session)
        try:
            yield agent
        finally:
            self.release(agent)

    def prestart(self, launch: LaunchSpec, settings: Settings) -> None:
        if self._find_entry(launch) is None and not self._restart_policy.has_crashed(launch.key):
            self.adopt(self._start_process(launch), settings)

    def adopt(self, process: Process, settings: Settings) -> None:
        self._add_entry(process, settings)
        self._stop_surplus_entries(max(settings.max_idle_children, 1))

    async def stop_all(self) -> None:
        while entries := list(self._entries.values()):
            for entry in entries:
                self._stop(entry, "was stopped by the broker")
            for entry in entries:
                await entry.agent.exit_error.wait()
                self._entries.pop(entry.agent, None)
        await self._spare_slot.stop_all()

    def _start_process(self, launch: LaunchSpec) -> Process:
        return self._spare_slot.take_process(launch) or self._spawner(launch)

    def _find_entry(self, launch: LaunchSpec) -> _Entry | None:
        for agent, entry in self._entries.items():
            is_available = entry.state.is_in(EntryState.IDLE, EntryState.LEASED)
            if (
                agent.launch.key == launch.key
                and is_available
                and agent.is_running
                and not agent.has_stuck_turn
            ):
                return entry
        return None

    def _add_entry(self, process: Process, settings: Settings) -> _Entry:
        agent = AgentConnection(process, settings, self._clock)
        log.info("pid %d: %s started in %s", agent.pid, agent.launch.name, agent.launch.cwd)
        entry = self._entries[agent] = _Entry(agent, settings, self._clock.get_time())
        self._first_key = self._first_key or agent.launch.key
        self._has_several_keys |= agent.launch.key != self._first_key
        start_supervised(self._tasks, self._run_entry, entry)
        return entry

    def _add_lease(self, entry: _Entry) -> None:
        entry.lease_count += 1
        if entry.state.is_in(EntryState.IDLE):
            entry.state.move_to(EntryState.LEASED)

    def _retire(self, entry: _Entry) -> None:
        if not entry.lease_count:
            self._stop(entry, "was replaced")
        elif entry.state.is_in(EntryState.LEASED):
            entry.state.move_to(EntryState.RETIRED)

    def _stop(self, entry: _Entry, reason: str) -> None:
        entry.state.move_to(EntryState.STOPPING)
        if entry.agent.is_running:
            entry.agent.stop(reason)

    def _stop_surplus_entries(self, max_idle_count: int) -> None:
        idle = [entry for entry in self._entries.values() if entry.state.is_in(EntryState.IDLE)]
        idle.sort(key=lambda entry: entry.idle_since)
        for entry in idle[: max(len(idle) - max_idle_count, 0)]:
            self._stop(entry, "was stopped, because max_idle_children was exceeded")

    def _start_replacement(self, old_entry: _Entry) -> None:
        if not old_entry.has_replacement:
            old_entry.has_replacement = True
            with suppress(BrokerError):
                process = self._spawner(old_entry.agent.launch)
                replacement = self._add_entry(process, old_entry.settings)
                self._add_lease(replacement)  # Otherwise it would displace an idle process.
                start_supervised(self._tasks, self._replace_entry, old_entry, replacement)

    async def _replace_entry(self, old_entry: _Entry, replacement: _Entry) -> None:
        """Retires `old_entry` after `replacement` completes `initialize`."""
        try:
            await replacement.agent.wait_until_initialized()
            self._retire(old_entry)
        finally:
            self.release(replacement.agent)

    async def _run_entry(self, entry: _Entry) -> None:
        agent = entry.agent
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._stop_when_idle, entry)
            tasks.start_soon(self._start_spare, entry)
            await agent.run()
            self._entries.pop(agent, None)
            if agent.has_completed_work or not agent.has_crashed:
                self._restart_policy.clear_crashes(agent.launch.key)
            if agent.has_crashed:
                error = await agent.exit_error.get_result()
                self._restart_policy.record_crash(agent.launch.key, error, self._clock.get_time())
            self._on_exit()
            tasks.cancel_scope.cancel()

    async def _start_spare(self, entry: _Entry) -> None:
        """Starts a spare for launches like that of `entry`, once that has started."""
        agent, settings = entry.agent, entry.settings
        is_enabled = settings.spare_child and settings.max_idle_children > 0
        if agent.launch.spare and is_enabled and self._has_several_keys:
            with suppress(BrokerError):  # The request that needs the agent reports it.
                await agent.wait_until_initialized()
                await self._clock.sleep(_SPARE_DELAY_SECONDS)
                if agent.is_running:
                    self._spare_slot.start_process(agent.launch.spare, settings.child_idle_seconds)

    async def _stop_when_idle(self, entry: _Entry) -> None:
        """Also stops the process on cancellation, since `AgentConnection.run` is shielded."""
        try:
            while True:
                await entry.state.wait_until_in(EntryState.IDLE)
                deadline = entry.idle_since + entry.settings.child_idle_seconds
                if deadline <= self._clock.get_time():
                    return
                await self._clock.sleep(deadline - self._clock.get_time())
        finally:
            self._stop(entry, "was stopped while idle")
