"""Building blocks for tasks: futures, state machines and supervised background work."""

import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from enum import Enum

import anyio
from anyio.abc import TaskGroup

from acp_server.errors import BrokerError

log = logging.getLogger(__name__)


class Future[T]:
    """A result that any number of tasks await. Only the first `resolve` or `fail` counts."""

    _value: T

    def __init__(self) -> None:
        self._done = anyio.Event()
        self._error: Exception | None = None

    @property
    def is_done(self) -> bool:
        return self._done.is_set()

    def resolve(self, value: T) -> None:
        if not self.is_done:
            self._value = value
            self._done.set()

    def fail(self, error: Exception) -> None:
        if not self.is_done:
            self._error = error
            self._done.set()

    async def wait(self) -> None:
        if not self.is_done:
            await self._done.wait()

    async def get_result(self) -> T:
        await self.wait()
        if self._error is not None:
            raise self._error
        return self._value


class Signal:
    """Wakes the tasks that are waiting at the moment of `notify`."""

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def notify(self) -> None:
        if self._event:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        self._event = self._event or anyio.Event()
        await self._event.wait()


class StateMachine[State: Enum]:
    """Starts in the first state of `transitions`, and allows only the transitions listed there."""

    def __init__(self, transitions: Mapping[State, Collection[State]]) -> None:
        self.current = next(iter(transitions))
        self._transitions = transitions
        self._changed = Signal()

    def is_in(self, *states: State) -> bool:
        return self.current in states

    def move_to(self, state: State) -> None:
        if state not in self._transitions[self.current]:
            raise RuntimeError(f"Invalid transition from {self.current} to {state}.")
        self.current = state
        self._changed.notify()

    async def wait_for_change(self) -> None:
        await self._changed.wait()

    async def wait_until_in(self, *states: State) -> None:
        while self.current not in states:
            await self._changed.wait()


def start_supervised[*Args](
    tasks: TaskGroup, function: Callable[[*Args], Awaitable[object]], *args: *Args
) -> None:
    """Starts a task whose failure is logged, and does not cancel the other tasks of the group."""

    async def run_and_log() -> None:
        try:
            await function(*args)
        except BrokerError as error:
            log.warning("%s failed: %s", function.__qualname__, error.message)
        except Exception:
            log.exception("%s failed", function.__qualname__)

    tasks.start_soon(run_and_log, name=function.__qualname__)
