"""One process that has loaded an agent's code, and waits to be assigned a launch."""

import json
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio
from anyio.abc import ByteStream, TaskGroup

from acp_server.clock import Clock
from acp_server.concurrency import Future, start_supervised
from acp_server.processes.process import Process, Spawner
from acp_server.processes.spawn import LaunchSpec

log = logging.getLogger(__name__)

# The method of the notification with which the spare answers `_spare/assign`.
_ACKNOWLEDGEMENT = b'"_spare/assigned"'


@dataclass(eq=False)
class _Spare:
    process: Process
    # Resolved when the process leaves the slot.
    is_assigned: Future[bool] = field(default_factory=Future)
    # Set when the process has been assigned or has exited.
    done: anyio.Event = field(default_factory=anyio.Event)


class SpareSlot:
    def __init__(
        self, tasks: TaskGroup, spawner: Spawner, clock: Clock, on_exit: Callable[[], None]
    ) -> None:
        self._tasks = tasks
        self._spawner = spawner
        self._clock = clock
        self._on_exit = on_exit
        # Only the last one can be available. The others are terminating.
        self._spares: list[_Spare] = []

    @property
    def is_empty(self) -> bool:
        return not self._spares

    def get_process(self) -> Process | None:
        for spare in self._spares:
            if not spare.is_assigned.is_done and spare.process.get_exit_status() is None:
                return spare.process
        return None

    def take_process(self, launch: LaunchSpec) -> Process | None:
        """Returns the spare as a process of `launch`, if it can become one."""
        process = self.get_process()
        if not (process and launch.spare and launch.spare.key == process.launch.key):
            return None
        self._spares[-1].is_assigned.resolve(True)
        log.info("pid %d: the spare process was assigned", process.pid)
        return _AssignedProcess(process, launch)

    def start_process(self, spare_launch: LaunchSpec, idle_seconds: float) -> None:
        """Starts a spare, which replaces one with another key and stops after `idle_seconds`."""
        if (current := self.get_process()) and current.launch.key == spare_launch.key:
            return
        self._discard_spares()
        spare = _Spare(self._spawner(spare_launch))
        log.info("pid %d: a spare process of %s was started", spare.process.pid, spare_launch.name)
        self._spares.append(spare)
        start_supervised(self._tasks, self._hold_spare, spare, idle_seconds)

    async def stop_all(self) -> None:
        self._discard_spares()
        for spare in list(self._spares):
            await spare.done.wait()

    def _discard_spares(self) -> None:
        for spare in self._spares:
            spare.is_assigned.resolve(False)

    async def _hold_spare(self, spare: _Spare, idle_seconds: float) -> None:
        try:
            with self._clock.move_on_after(idle_seconds):
                await spare.is_assigned.wait()
        finally:
            spare.is_assigned.resolve(False)
            with anyio.CancelScope(shield=True):
                if not await spare.is_assigned.get_result():
                    await spare.process.stdio.aclose()
                    await spare.process.terminate(lambda: None)
                    await spare.process.stderr.aclose()
            self._spares.remove(spare)
            spare.done.set()
            self._on_exit()


class _AssignedProcess:
    def __init__(self, spare: Process, launch: LaunchSpec) -> None:
        self.launch, self.pid, self.stderr = launch, spare.pid, spare.stderr
        self.stdio: ByteStream = _AssigningStream(spare.stdio, launch)
        self._spare = spare

    def get_exit_status(self) -> int | None:
        return self._spare.get_exit_status()

    async def terminate(self, close_stdin: Callable[[], None]) -> None:
        await self._spare.terminate(close_stdin)


class _AssigningStream(ByteStream):
    """Sends the launch first, and nothing else until the spare has acknowledged it.

    The spare may pass its stdin to another program, which would miss any input read ahead.
    """

    def __init__(self, stream: ByteStream, launch: LaunchSpec) -> None:
        self._stream = stream
        self._launch = launch
        self._acknowledged = anyio.Event()

    async def send(self, item: bytes) -> None:
        if not self._acknowledged.is_set():
            params = {"argv": self._launch.argv, "env": self._launch.env, "cwd": self._launch.cwd}
            message = {"jsonrpc": "2.0", "method": "_spare/assign", "params": params}
            # Node.js then decodes the same bytes as it would in a new process's environment.
            await self._stream.send(os.fsencode(json.dumps(message, ensure_ascii=False) + "\n"))
            await self._acknowledged.wait()
        await self._stream.send(item)

    async def receive(self, max_bytes: int = 65536) -> bytes:
        data = await self._stream.receive(max_bytes)
        if not self._acknowledged.is_set() and _ACKNOWLEDGEMENT in data:
            self._acknowledged.set()
        return data

    async def send_eof(self) -> None:
        await self._stream.send_eof()

    async def aclose(self) -> None:
        await self._stream.aclose()
