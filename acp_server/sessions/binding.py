"""Binds a session to an agent process, and to another one after that has gone."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import Enum, auto
from typing import Any, Protocol

import anyio
import anyio.to_thread

from acp_server.agents.interface import (
    DriverEvent,
    HistoryReader,
    Notification,
    OpenedSession,
    SessionDriver,
    SessionSetup,
)
from acp_server.concurrency import Future, StateMachine, start_supervised
from acp_server.errors import AgentProcessError, BrokerError, RequestCancelledError, to_broker_error
from acp_server.processes.agent_connection import AgentConnection
from acp_server.processes.spawn import LaunchSpec
from acp_server.protocol.config_options import ConfigOptions
from acp_server.protocol.content import Json, get_nested
from acp_server.sessions.option_restore import restore_options
from acp_server.sessions.services import Services
from acp_server.sessions.session_identity import SessionIdentity

log = logging.getLogger(__name__)

_CLOSE_TIMEOUT_SECONDS = 5
# After this many crashes during its turns in a row, a session shares its process with no other.
_CRASHES_BEFORE_ISOLATION = 2


class BindingState(Enum):
    UNBOUND = auto()
    # Waits for a lease on a process.
    LAUNCHING = auto()
    # The agent creates or restores the session.
    OPENING = auto()
    BOUND = auto()
    RELEASING = auto()


BINDING_TRANSITIONS = {
    BindingState.UNBOUND: {BindingState.LAUNCHING},
    BindingState.LAUNCHING: {BindingState.OPENING, BindingState.UNBOUND},
    BindingState.OPENING: {BindingState.BOUND, BindingState.RELEASING},
    BindingState.BOUND: {BindingState.RELEASING},
    BindingState.RELEASING: {BindingState.UNBOUND},
}


class BindingListener(Protocol):
    def get_options(self) -> ConfigOptions: ...

    def on_session_opened(self, opened: OpenedSession) -> None: ...

    def on_identity_changed(self) -> None: ...

    def on_driver_event(self, event: DriverEvent) -> None: ...

    async def on_agent_request(self, method: str, params: Json) -> Any: ...


class ProcessBinding:
    """One task, `_hold_process`, makes all transitions after LAUNCHING. The methods signal it."""

    def __init__(
        self,
        services: Services,
        driver: SessionDriver,
        identity: SessionIdentity,
        setup: SessionSetup,
        listener: BindingListener,
        read_history: HistoryReader,
        *,
        is_new: bool,
    ) -> None:
        self.setup = setup
        self.state = StateMachine(BINDING_TRANSITIONS)
        # Set when a change only takes effect in a new process. The next turn then rebinds.
        self.is_stale = False
        self.consecutive_crash_count = 0
        self._services = services
        self._driver = driver
        self._identity = identity
        self._listener = listener
        self._read_history = read_history
        self._is_new = is_new
        self._is_closed = False
        self._sign_in = setup.context.sign_in
        self._agent: AgentConnection | None = None
        self._attempt = Future[AgentConnection]()
        self._scope = anyio.CancelScope()
        self._last_used_at = services.clock.get_time()

    def get_bound_agent(self) -> AgentConnection | None:
        is_bound = self.state.is_in(BindingState.BOUND) and self._agent and self._agent.is_running
        return self._agent if is_bound else None

    async def start(self) -> None:
        """Returns once there is a process. The agent opens the session in the background."""
        self.mark_used()
        if self.state.is_in(BindingState.RELEASING) or (self._agent and not self._agent.is_running):
            await self.release()
        if self._is_closed:
            raise RequestCancelledError("The session has been closed.")
        if self.state.is_in(BindingState.UNBOUND):
            self.state.move_to(BindingState.LAUNCHING)
            self.is_stale, self._sign_in = False, self.setup.context.sign_in
            self._attempt, self._scope = Future(), anyio.CancelScope()
            start_supervised(self._services.tasks, self._hold_process)
        attempt = self._attempt
        while self.state.is_in(BindingState.LAUNCHING):
            await self.state.wait_for_change()
        if attempt.is_done:
            await attempt.get_result()

    async def get_agent(self) -> AgentConnection:
        """Returns the process in which the session is open."""
        await self.start()
        return await self._attempt.get_result()

    async def release(self) -> None:
        """Closes the session in its process, or abandons the attempt to open it."""
        attempt = self._attempt
        self._scope.cancel()
        while attempt is self._attempt and not self.state.is_in(BindingState.UNBOUND):
            await self.state.wait_for_change()

    async def close(self) -> None:
        """Releases the process. A request that is still in flight cannot acquire another one."""
        self._is_closed = True
        await self.release()

    def mark_used(self) -> None:
        self._last_used_at = self._services.clock.get_time()

    async def release_when_idle(
        self, run_between_turns: Callable[[Callable[[], Awaitable[None]]], Awaitable[None]]
    ) -> None:
        """Releases the process after each `session_idle_seconds` without use. Never returns."""
        while True:
            await self.state.wait_until_in(BindingState.BOUND)
            if (remaining_seconds := self._get_seconds_until_idle()) > 0:
                await self._services.clock.sleep(remaining_seconds)
            else:
                with suppress(BrokerError):  # A turn is running, or the agent has failed.
                    await run_between_turns(self._release_if_restorable)
                self.mark_used()

    async def apply_setup(self, setup: SessionSetup) -> None:
        """Rebinds if `setup` needs another process or other MCP servers. Call it between turns."""
        if self._agent and self._agent.has_stuck_turn:  # It may still run this session's turn.
            await self.release()
        if setup == self.setup and setup.context.sign_in == self._sign_in and not self.is_stale:
            return
        servers, previous_servers = (
            item.params.get("mcpServers") or [] for item in (setup, self.setup)
        )
        self.setup = setup
        launch = await self._get_launch_spec()
        agent = self.get_bound_agent()
        if agent and agent.launch.key == launch.key and servers == previous_servers:
            self.is_stale, self._sign_in = False, setup.context.sign_in
        else:
            await self.release()

    def has_sign_in(self, setup: SessionSetup) -> bool:
        return setup.context.sign_in == self._sign_in

    def on_agent_notification(self, method: str, params: Json) -> None:
        is_restoring = self.state.is_in(BindingState.OPENING) and not self._is_new
        for event in self._driver.translate_notification(method, params):
            if not (is_restoring and _is_replayed_update(event)):
                self._listener.on_driver_event(event)

    async def on_agent_request(self, method: str, params: Json) -> Any:
        return await self._listener.on_agent_request(method, params)

    async def wait_for_capacity(self) -> None:
        await self._services.store.wait_for_capacity()

    def on_agent_exit(self) -> None:
        if self.state.is_in(BindingState.BOUND):  # While OPENING, the request fails with the cause.
            self._scope.cancel()

    def _get_seconds_until_idle(self) -> float:
        deadline = self._last_used_at + self.setup.context.settings.session_idle_seconds
        return deadline - self._services.clock.get_time()

    async def _release_if_restorable(self) -> None:
        agent = self.get_bound_agent()
        # A request may have used the session while the agent exported its state.
        if agent and await self._driver.save_state(agent) and self._get_seconds_until_idle() <= 0:
            await self.release()

    async def _get_launch_spec(self) -> LaunchSpec:
        launch = await self._driver.get_launch_spec(self.setup)
        if self.consecutive_crash_count < _CRASHES_BEFORE_ISOLATION:
            return launch
        return launch._replace(key=f"{launch.key} {id(self)}")

    async def _acquire_process(self) -> AgentConnection:
        """Returns a lease on a process in which no other session has this one's agent id."""
        launch, pool = await self._get_launch_spec(), self._services.pool
        while True:
            agent = await pool.acquire(launch, self.setup.context.settings)
            if not agent.has_listener(self._driver.agent_session_id):
                return agent
            pool.release(agent, retire=True)

    async def _hold_process(self) -> None:
        failure: BrokerError = RequestCancelledError("The session was closed before it had opened.")
        try:
            with self._scope:
                agent = self._agent = await self._acquire_process()
                self.state.move_to(BindingState.OPENING)
                await self._open_session(agent)
                self.state.move_to(BindingState.BOUND)
                self._attempt.resolve(agent)
                await anyio.sleep_forever()
        except Exception as error:
            if not isinstance(error, BrokerError):
                log.exception("Opening a session failed")
            failure = to_broker_error(error)
        finally:
            self._attempt.fail(failure)
            with anyio.CancelScope(shield=True):
                await self._release_process(retire=isinstance(failure, AgentProcessError))

    async def _open_session(self, agent: AgentConnection) -> None:
        driver, setup = self._driver, self.setup
        self._identity.announce(agent, setup)
        self._listener.on_identity_changed()
        if driver.agent_session_id:
            agent.add_listener(driver.agent_session_id, self)
        opened = await driver.open_session(
            agent, setup, None if self._is_new else self._read_history
        )
        agent.add_listener(driver.agent_session_id, self)
        self._is_new = False
        extra_models = setup.context.settings.extra_models
        options = await restore_options(
            driver, agent, opened.options, self._listener.get_options(), extra_models
        )
        await self._identity.ensure_written(setup)
        self._listener.on_session_opened(opened._replace(options=options))

    async def _release_process(self, *, retire: bool) -> None:
        if agent := self._agent:
            self.state.move_to(BindingState.RELEASING)
            try:
                if agent.is_running and not retire and self._driver.agent_session_id:
                    with (
                        self._services.clock.move_on_after(_CLOSE_TIMEOUT_SECONDS),
                        suppress(BrokerError),
                    ):
                        await self._driver.close_session(agent)
                await self._identity.withdraw(agent)
            except Exception:
                log.exception("Closing a session failed")
            agent.remove_listener(self)
            self._services.pool.release(agent, retire=retire)
            self._agent = None
            self._listener.on_identity_changed()
        self.state.move_to(BindingState.UNBOUND)


def _is_replayed_update(event: DriverEvent) -> bool:
    """While it restores a session, an agent replays what the store already has."""
    return (
        isinstance(event, Notification)
        and event.method == "session/update"
        and get_nested(event.params, "update", "sessionUpdate") != "available_commands_update"
    )
