"""An agent's process as the event loop uses it: its streams, its exit, and its termination."""

import signal
import subprocess
from collections.abc import Callable
from typing import Protocol

import anyio
import anyio.to_thread
from anyio.abc import ByteReceiveStream, ByteStream

from acp_server import platforms
from acp_server.processes.pipes import PipeStream
from acp_server.processes.spawn import LaunchSpec, SpawnedProcess, spawn_process

_EOF_TIMEOUT_SECONDS = 0.5
_SIGNAL_TIMEOUT_SECONDS = 2.0
_EXIT_POLL_SECONDS = 0.01


class Process(Protocol):
    launch: LaunchSpec
    pid: int
    stdio: ByteStream
    stderr: ByteReceiveStream

    def get_exit_status(self) -> int | None:
        """Returns None while the process runs."""

    async def terminate(self, close_stdin: Callable[[], None]) -> None:
        """Calls `close_stdin`, and returns when the process and its descendants have exited."""


type Spawner = Callable[[LaunchSpec], Process]


class SystemProcess:
    def __init__(self, spawned: SpawnedProcess) -> None:
        self.launch, self._agent, self._watchdog = spawned
        assert self._agent.stdout
        assert self._agent.stderr
        self.pid = self._agent.pid
        self.stdio: ByteStream = PipeStream(self._agent.stdout, self._agent.stdin)
        self.stderr: ByteReceiveStream = PipeStream(self._agent.stderr)

    def get_exit_status(self) -> int | None:
        return self._agent.poll()

    async def terminate(self, close_stdin: Callable[[], None]) -> None:
        """Escalates from EOF to SIGTERM to SIGKILL."""
        # Listed first: descendants may have their own process groups, and are reparented at exit.
        process_tree = []
        if self._agent.poll() is None:
            process_tree = await anyio.to_thread.run_sync(platforms.list_process_tree, self.pid)
        close_stdin()
        if not await _wait_for_exit(self._agent, _EOF_TIMEOUT_SECONDS):
            platforms.stop_process_group(self.pid, force=False)
            await _wait_for_exit(self._agent, _SIGNAL_TIMEOUT_SECONDS)
        platforms.kill_processes(process_tree)
        if self._watchdog and self._watchdog.stdin:
            # The watchdog is not yet reaped, so the group's id cannot have been reused.
            platforms.stop_process_group(self.pid, force=True)
            self._watchdog.stdin.close()
            await _wait_for_exit(self._watchdog, _SIGNAL_TIMEOUT_SECONDS)
        await _wait_for_exit(self._agent, _SIGNAL_TIMEOUT_SECONDS)


def spawn_system_process(launch: LaunchSpec) -> Process:
    return SystemProcess(spawn_process(launch))


def describe_exit_status(status: int | None) -> str:
    if status is None:
        return "closed its output"
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


async def _wait_for_exit(process: subprocess.Popen[bytes], timeout: float) -> bool:
    """Returns whether `process` exited within `timeout` seconds."""
    with anyio.move_on_after(timeout):
        while process.poll() is None:
            await anyio.sleep(_EXIT_POLL_SECONDS)
    return process.returncode is not None
