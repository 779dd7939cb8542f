"""The commands of one session, which its task runs one at a time."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import anyio

from acp_server.concurrency import Future, Signal
from acp_server.errors import BrokerError, to_broker_error

log = logging.getLogger(__name__)


class CommandQueue:
    def __init__(self) -> None:
        self._commands: deque[tuple[Callable[[], Awaitable[Any]], Future[Any]]] = deque()
        self._command_added = Signal()
        self._scope = anyio.CancelScope()
        self._close_error: BrokerError | None = None

    def submit[*Args, T](self, command: Callable[[*Args], Awaitable[T]], *args: *Args) -> Future[T]:
        """Queues `command(*args)`. It runs even if nobody awaits the result."""
        result = Future[T]()
        if self._close_error:
            result.fail(self._close_error)
        else:
            self._commands.append((partial(command, *args), result))
            self._command_added.notify()
        return result

    def close(self, error: BrokerError) -> None:
        """Cancels the running command. It and all later ones fail with `error`."""
        self._close_error = error
        self._scope.cancel()

    async def run(self) -> None:
        """Returns after `close`."""
        with self._scope:
            while True:
                if not self._commands:
                    await self._command_added.wait()
                command, result = self._commands[0]
                try:
                    result.resolve(await command())
                except Exception as error:
                    if not isinstance(error, BrokerError):
                        log.exception("A session command failed")
                    result.fail(to_broker_error(error))
                self._commands.popleft()
        assert self._close_error
        for _, result in self._commands:
            result.fail(self._close_error)
        self._commands.clear()
