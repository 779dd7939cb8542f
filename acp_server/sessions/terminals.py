"""Serves `terminal/*`. A command joins the agent's process group, and so ends with it."""

import codecs
import os
import signal
import subprocess
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import anyio
import anyio.to_thread
import msgspec
import psutil
from anyio.abc import TaskGroup

from acp_server import process_attributes
from acp_server.concurrency import Future, start_supervised
from acp_server.errors import BrokerError, InvalidInputError, NotFoundError
from acp_server.jsonrpc.errors import MethodNotFoundError
from acp_server.processes.agent_connection import AgentConnection
from acp_server.processes.pipes import PipeStream
from acp_server.protocol.content import Json, omit_none
from acp_server.protocol.validation import FieldError, convert_json
from acp_server.sessions.binding import ProcessBinding

CREATE_METHOD = "terminal/create"
MAX_OUTPUT_BYTES = 4 * 2**20
MAX_TERMINAL_COUNT = 64

_EXIT_POLL_SECONDS = 0.02
# How long the output may stay open after the exit, because a background job has inherited it.
_DRAIN_TIMEOUT_SECONDS = 0.2
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class _Variable(msgspec.Struct):
    name: str
    value: str


class _CreateParams(msgspec.Struct, rename="camel"):
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    cwd: str | None = None
    output_byte_limit: Annotated[int, msgspec.Meta(ge=0)] | None = None


class Terminal:
    def __init__(self, process: subprocess.Popen[bytes], byte_limit: int) -> None:
        self.exit_status: Json | None = None
        self.exited = Future[Json]()
        self.is_truncated = False
        self.on_output: Callable[[str], None] = lambda text: None
        self._process = process
        self._byte_limit = byte_limit
        self._output = bytearray()
        self._output_closed = anyio.Event()
        self._read_scope = anyio.CancelScope()

    def get_output(self) -> str:
        data = self._output.lstrip(_CONTINUATION_BYTES) if self.is_truncated else self._output
        return data.decode(errors="replace")

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._read_output)
            while (status := self._process.poll()) is None:
                await anyio.sleep(_EXIT_POLL_SECONDS)
            with anyio.move_on_after(_DRAIN_TIMEOUT_SECONDS):
                await self._output_closed.wait()
            name = signal.Signals(-status).name if -status in signal.Signals else str(-status)
            self.exit_status = {"exitCode": status} if status >= 0 else {"signal": name}
            self.exited.resolve(self.exit_status)

    async def kill(self) -> None:
        """Kills the command and its descendants, and waits for the exit status."""
        if self._process.poll() is None:
            await anyio.to_thread.run_sync(_kill_tree, self._process.pid)
        await self.exited.wait()

    async def release(self) -> None:
        await self.kill()
        self._read_scope.cancel()

    async def _read_output(self) -> None:
        assert self._process.stdout
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        with self._read_scope:
            async with PipeStream(self._process.stdout) as stream:
                async for data in stream:
                    self._output += data
                    if (excess := len(self._output) - self._byte_limit) > 0:
                        del self._output[:excess]
                        self.is_truncated = True
                    self.on_output(decoder.decode(data))
        self._output_closed.set()


class SessionTerminals:
    def __init__(self, tasks: TaskGroup, binding: ProcessBinding) -> None:
        self._tasks = tasks
        self._binding = binding
        self._terminals: dict[str, Terminal] = {}

    def find_terminal(self, terminal_id: object) -> Terminal | None:
        return self._terminals.get(str(terminal_id))

    async def serve(self, method: str, params: Json) -> Any:
        if method == CREATE_METHOD:
            return {"terminalId": self._create_terminal(params)}
        terminal_id = str(params.get("terminalId"))
        if (terminal := self.find_terminal(terminal_id)) is None:
            raise NotFoundError(f"The session has no terminal {terminal_id[:200]!r}.")
        match method:
            case "terminal/output":
                return omit_none(
                    output=terminal.get_output(),
                    truncated=terminal.is_truncated,
                    exitStatus=terminal.exit_status,
                )
            case "terminal/wait_for_exit":
                return await terminal.exited.get_result()
            case "terminal/kill":
                await terminal.kill()
            case "terminal/release":
                del self._terminals[terminal_id]
                with anyio.CancelScope(shield=True):
                    await terminal.release()
            case _:
                raise MethodNotFoundError(method)
        return {}

    def release_all(self) -> None:
        while self._terminals:
            start_supervised(self._tasks, self._terminals.popitem()[1].release)

    def _create_terminal(self, params: Json) -> str:
        try:
            request = convert_json(params, _CreateParams)
        except FieldError as error:
            raise InvalidInputError(f"{error}.") from None
        if (agent := self._binding.get_bound_agent()) is None:
            raise BrokerError("A terminal cannot be created before the session has opened.")
        if len(self._terminals) >= MAX_TERMINAL_COUNT:
            raise BrokerError(f"The session has {MAX_TERMINAL_COUNT} terminals. Release one.")
        limit = MAX_OUTPUT_BYTES if request.output_byte_limit is None else request.output_byte_limit
        process = _spawn_command(request, agent, self._binding.setup.workspace.cwd)
        terminal_id = str(uuid.uuid4())
        terminal = self._terminals[terminal_id] = Terminal(process, min(limit, MAX_OUTPUT_BYTES))
        start_supervised(self._tasks, terminal.run)
        return terminal_id


def _spawn_command(
    request: _CreateParams, agent: AgentConnection, cwd: str
) -> subprocess.Popen[bytes]:
    """A `command` without `args` is a shell command line, as in Zed."""
    is_posix, attributes = sys.platform != "win32", agent.launch.attributes
    if request.args:
        argv = [request.command, *request.args]
        # `wrap_command` needs an absolute path, so the shell searches PATH.
        argv = ["/bin/sh", "-c", 'exec "$0" "$@"', *argv] if is_posix else argv
    else:
        argv = (
            ["/bin/sh", "-c", request.command]
            if is_posix
            else [os.environ["COMSPEC"], "/c", request.command]
        )
    cwd = os.path.join(cwd, request.cwd) if request.cwd else cwd
    variables = {variable.name: variable.value for variable in request.env or []}
    try:
        return subprocess.Popen(
            process_attributes.wrap_command(argv, attributes),
            cwd=cwd,
            env=agent.launch.env | {"PWD": cwd} | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            process_group=agent.pid if is_posix else None,
            umask=process_attributes.get_umask(attributes) if is_posix else -1,
        )
    except (OSError, ValueError) as error:
        raise BrokerError(f"The command could not be started: {error}") from None


def _kill_tree(pid: int) -> None:
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        root.suspend()  # Otherwise it could start a process after the listing.
        for process in (*root.children(recursive=True), root):
            with suppress(psutil.Error):
                process.kill()
