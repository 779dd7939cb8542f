"""One open session: a task that runs commands, and the parts that those commands use."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from typing import Any

import anyio

from acp_server.agents.interface import (
    AGENT_OPTION_ID,
    Agent,
    ConsentRequest,
    DriverEvent,
    OpenedSession,
    SessionDriver,
)
from acp_server.concurrency import Future, StateMachine, start_supervised
from acp_server.errors import BrokerError, InvalidInputError, SessionNotFoundError, to_broker_error
from acp_server.identity import liveness, sidecar
from acp_server.protocol import config_options, fallbacks
from acp_server.protocol.config_options import ConfigOptions
from acp_server.protocol.content import Json
from acp_server.sessions import info, slash_commands
from acp_server.sessions.agent_runtime import AgentRuntime
from acp_server.sessions.agent_selection import AgentSelection
from acp_server.sessions.binding import ProcessBinding
from acp_server.sessions.client import Client
from acp_server.sessions.command_queue import CommandQueue
from acp_server.sessions.commit_gate import CommitGate
from acp_server.sessions.history_sender import HistorySender
from acp_server.sessions.options import OptionChoice, choose_option
from acp_server.sessions.permissions import PermissionRequests
from acp_server.sessions.recorder import SessionRecorder
from acp_server.sessions.services import Services
from acp_server.sessions.subscribers import Subscriber, SubscriberSet
from acp_server.sessions.turn_executor import build_setup
from acp_server.sessions.turn_queue import Turn, TurnPhase, TurnQueue
from acp_server.sessions.undo import SessionUndo
from acp_server.storage.errors import StorageError
from acp_server.storage.records import SessionRecord
from acp_server.workspaces.file_service import FileService


class SessionState(Enum):
    OPENING = auto()
    OPEN = auto()
    CLOSING = auto()
    CLOSED = auto()


SESSION_TRANSITIONS = {
    SessionState.OPENING: {SessionState.OPEN, SessionState.CLOSING},
    SessionState.OPEN: {SessionState.CLOSING},
    SessionState.CLOSING: {SessionState.CLOSED},
    SessionState.CLOSED: set[SessionState](),
}


class Session:
    """Whatever awaits is a command. A turn runs beside the commands, so it can be cancelled."""

    def __init__(
        self,
        services: Services,
        file_service: FileService,
        record: SessionRecord,
        agent: Agent,
        owner: Subscriber,
        *,
        is_new: bool,
    ) -> None:
        self.record = record
        self.state = StateMachine(SESSION_TRANSITIONS)
        self.subscribers = SubscriberSet()
        self.turns = TurnQueue()
        # The agent's response to the last opening of the session.
        self.opened: OpenedSession | None = None
        self._services = services
        self._commands = CommandQueue()
        self._gate = gate = CommitGate(services.store, services.clock, self.fail_running_turn)
        self._recorder = recorder = SessionRecorder(
            record, services.store, gate, self.subscribers, self._broadcast_options
        )
        self._permissions = permissions = PermissionRequests(
            record.id, self.subscribers, self._publish_status
        )
        create_runtime = partial(
            AgentRuntime,
            services,
            file_service,
            self,
            recorder,
            gate,
            self.subscribers,
            self.turns,
            permissions,
        )
        runtime = create_runtime(agent, build_setup(owner, record.cwd), is_new=is_new)
        self._selection = AgentSelection(
            services.agents, recorder, runtime, partial(create_runtime, is_new=True)
        )
        self.history = HistorySender(services.store, recorder, self.subscribers, self._commands)
        self.subscribers.add(owner)

    @property
    def runtime(self) -> AgentRuntime:
        return self._selection.runtime

    @property
    def driver(self) -> SessionDriver:
        return self.runtime.driver

    @property
    def binding(self) -> ProcessBinding:
        return self.runtime.binding

    @property
    def undo(self) -> SessionUndo:
        return self.runtime.undo

    @property
    def is_busy(self) -> bool:
        return self.turns.current is not None or not self.state.is_in(SessionState.OPEN)

    async def run(self) -> None:
        """Runs the commands until the session has no client and no turn, or `close` is called."""
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._gate.run)
                tasks.start_soon(self._selection.release_when_idle, self.run_between_turns)
                await self._commands.run()
                if turn := self.turns.current:
                    await turn.phase.wait_until_in(TurnPhase.FINISHED)
                await self.binding.close()
                with suppress(StorageError):
                    await self._gate.flush()
                    await self._recorder.compact_turns()
                tasks.cancel_scope.cancel()
        finally:
            self.close()
            if self.opened or self.record.turn_count:
                self._recorder.save_record()
            self._services.store.locks.release(self.record.id)
            self.state.move_to(SessionState.CLOSED)

    def close(self, error: BrokerError | None = None) -> None:
        """Begins to close the session. A running turn fails with `error`, or is cancelled."""
        if self.state.is_in(SessionState.OPENING, SessionState.OPEN):
            self.state.move_to(SessionState.CLOSING)
            if error:
                self.fail_running_turn(error)
            self.turns.cancel_queued()
            self.turns.cancel_current()
            self._permissions.cancel_all()
            self._commands.close(
                error or SessionNotFoundError(self.record.id, "it has been closed")
            )

    def fail_running_turn(self, error: BrokerError) -> None:
        if turn := self.turns.get_running():
            turn.end(error)

    def emit_update(self, update: Json) -> None:
        self._recorder.emit_update(update)

    # Clients

    def create(self) -> Future[None]:
        """Opens a new session in the agent."""
        return self._commands.submit(self._create)

    def load(self, source_id: str) -> Future[None]:
        """Opens a stored session. `source_id` is its own id, or that of the session it forks."""
        return self._commands.submit(self._load, source_id)

    async def attach(self, subscriber: Subscriber, *, replay: bool) -> None:
        """Sends the history if `replay`. Live updates then wait for `activate`."""
        if replay:
            await self.history.send_history(subscriber)
        else:
            self.subscribers.begin_buffering(subscriber)

    def refresh(self) -> Future[None]:
        """Prepares an open session for another client."""
        return self._commands.submit(self._refresh)

    def activate(self, subscriber: Subscriber) -> None:
        """Starts the live updates. Editors drop those that come before the response."""
        self.subscribers.activate(subscriber)
        state_updates = [*self.record.state_updates.values()]
        if self.record.title:
            state_updates.append(info.build_info_update(self.record))
        for update in state_updates:
            self._gate.enqueue_line(subscriber, subscriber.encode_update(update))
        if subscriber in self.subscribers:
            self.turns.handle_attach()
            self._permissions.add_client(subscriber.client)
            self._publish_status()

    def detach(self, subscriber: Subscriber) -> None:
        if subscriber not in self.subscribers:
            return
        self.subscribers.discard(subscriber)
        client = subscriber.client
        if not any(other.client is client for other in self.subscribers):
            now, has_other_clients = self._services.clock.get_time(), bool(self.subscribers)
            self.turns.handle_detach(client, now, has_other_clients=has_other_clients)
            self._permissions.remove_client(client)
        self._publish_status()
        self._close_if_unused()

    def describe(self, client: Client) -> Json:
        """Returns the fields of every response that opens the session."""
        extension = {
            "identity": self.runtime.identity.record,
            "state": self._get_activity(),
            "agent": self.runtime.agent.describe(),
        }
        options = fallbacks.convert_options(
            self._selection.list_options(), client.context.capabilities
        )
        return {**config_options.build_response_fields(options), "_meta": {"broker": extension}}

    async def set_title(self, title: str) -> None:
        self.record.title = title
        self._recorder.broadcast_update(info.build_info_update(self.record))
        self._publish_status()
        await self._gate.flush()

    async def set_option(self, client: Client, key: str, value: Any, params: Json) -> None:
        """Sets the option with the id or category `key`. `params` is the whole request."""
        if key == AGENT_OPTION_ID:
            await self._commands.submit(self._change_agent, client, value).get_result()
            return
        while request := await self._commands.submit(
            self._set_option, client, OptionChoice(key, value, params)
        ).get_result():
            # Not a command, since a user may never answer.
            await self.runtime.consent.resolve(request)

    def submit_turn(self, turn: Turn) -> None:
        if not self.state.is_in(SessionState.OPEN):
            raise SessionNotFoundError(self.record.id, "it has been closed")
        self.turns.add(turn)
        self._commands.submit(self._start_next_turn)

    async def run_between_turns[*Args, T](
        self, command: Callable[[*Args], Awaitable[T]], *args: *Args
    ) -> T:
        """Runs `command`, while no turn starts. Raises if one is running."""

        async def run_if_idle() -> T:
            if turn := self.turns.current:
                if not turn.phase.is_in(TurnPhase.STOPPING, TurnPhase.FINISHED):
                    raise BrokerError("A turn is running. Wait for it, or cancel it.")
                await turn.phase.wait_until_in(TurnPhase.FINISHED)
            await self.runtime.external_sync.synchronize()
            return await command(*args)

        return await self._commands.submit(run_if_idle).get_result()

    # Commands

    async def _create(self) -> None:
        await self._services.store.locks.list()  # Fails early if the store cannot be used.
        await self.binding.get_agent()
        self.driver.check_client(self.binding.setup.context)
        await self._finish_opening()

    async def _load(self, source_id: str) -> None:
        await self._recorder.load()
        await self.runtime.external_sync.import_edits(source_id)
        await self.binding.start()
        # Only the agent knows what it offers, and it must copy a session before that continues.
        if not (self.record.config_options and self.driver.agent_session_id):
            await self.binding.get_agent()
        await self._finish_opening()
        self.history.schedule_compaction()

    async def _finish_opening(self) -> None:
        await self._selection.find_available_agents()
        self.state.move_to(SessionState.OPEN)
        self._recorder.save_record()
        self._publish_status()
        await self._gate.flush()

    async def _refresh(self) -> None:
        if self.turns.current is None:
            await self.runtime.external_sync.synchronize()
            await self.binding.start()

    async def _set_option(self, client: Client, choice: OptionChoice) -> ConsentRequest | None:
        """Returns the request that the user must answer first, if any."""
        if self.binding.is_stale and self.turns.current is None:
            await self.binding.apply_setup(self.binding.setup)
        if request := await choose_option(
            self.driver, self.binding, self._recorder, client.context, choice
        ):
            return request
        self._publish_status()
        await self._gate.flush()
        return None

    async def _change_agent(self, client: Client, name: object) -> None:
        if name == self.record.agent:
            return
        if self.record.turn_count or self.turns.current:
            raise InvalidInputError("The agent can be changed only before the first prompt.")
        subscriber = self.subscribers.find_active(client)
        setup = build_setup(subscriber, self.record.cwd) if subscriber else self.binding.setup
        await self._selection.change_agent(name, setup)
        if not self.record.config_options:  # Otherwise they have been sent as a change.
            self._broadcast_options()
        await self._gate.flush()

    async def _start_next_turn(self) -> None:
        while turn := self.turns.select_next_turn():
            try:
                await self._gate.flush()  # No turn starts while the store is failing.
                await self.runtime.external_sync.synchronize()
            except Exception as error:
                turn.end(to_broker_error(error))
            if turn.phase.is_in(TurnPhase.QUEUED):
                run = self._begin_turn(turn)
                self._publish_status()
                start_supervised(self._services.tasks, self._run_turn, turn, run)
                return
        self._close_if_unused()

    # The process binding's listener

    def get_options(self) -> ConfigOptions:
        return self.record.config_options

    def on_session_opened(self, opened: OpenedSession) -> None:
        self.opened = opened
        self.record.agent_session_id = self.driver.agent_session_id
        self.record.additional_directories = list(
            self.binding.setup.workspace.additional_directories
        )
        self._recorder.save_record()
        self._recorder.set_options(opened.options)
        self._publish_status()

    def on_identity_changed(self) -> None:
        if self.runtime.identity.record is None:  # The session has left its process.
            self.runtime.terminals.release_all()
        self._publish_status()

    def on_driver_event(self, event: DriverEvent) -> None:
        self.runtime.events.handle_event(event)

    async def on_agent_request(self, method: str, params: Json) -> Any:
        return await self.runtime.requests.serve(method, params)

    # Helpers

    def _begin_turn(self, turn: Turn) -> Callable[[], Awaitable[None]]:
        """Returns the function that runs the rest of it."""
        match = slash_commands.match_command(turn.params["prompt"])
        if match is None:
            previous_options = self._selection.list_options()
            self.runtime.executor.begin(turn)
            # The first turn fixes the agent.
            if self._selection.list_options() != previous_options:
                self._broadcast_options()
            return partial(self.runtime.executor.run, turn)
        turn.phase.move_to(TurnPhase.RUNNING)
        command = slash_commands.SlashCommand(
            turn,
            self.record,
            self.runtime.agent,
            self.runtime.files.change_log,
            self._gate,
            self._permissions,
            self.undo,
        )
        return partial(command.run, match)

    async def _run_turn(self, turn: Turn, run: Callable[[], Awaitable[None]]) -> None:
        try:
            await run()
        finally:
            turn.end(BrokerError("The turn failed in the broker. See its log."))
            turn.send_response()
            turn.phase.move_to(TurnPhase.FINISHED)
            self.binding.mark_used()
            self._publish_status()
            self._commands.submit(self._start_next_turn)
            self.history.schedule_compaction()

    def _broadcast_options(self) -> None:
        update = {
            "sessionUpdate": "config_option_update",
            "configOptions": self._selection.list_options(),
        }
        self._recorder.broadcast_update(update)
        self._publish_status()

    def _close_if_unused(self) -> None:
        if not self.subscribers and self.turns.is_idle:
            self.close()

    def _get_activity(self) -> str:
        if self._permissions.is_waiting:
            return sidecar.WAITING
        return sidecar.WORKING if self.turns.get_running() else sidecar.IDLE

    def _publish_status(self) -> None:
        """Updates what `ps` shows."""
        if self.state.is_in(SessionState.OPEN):
            clients = [subscriber.client for subscriber in self.subscribers]
            status = info.build_live_status(
                self.record, self.runtime.identity.record, self._get_activity(), clients
            )
            self._services.store.locks.publish(
                self.record.id, liveness.describe_current_process(), status
            )
