"""Runs one turn, from its stored start until its agent has stopped."""

import logging

import anyio

from acp_server.agents.interface import Prompt, SessionDriver, SessionSetup
from acp_server.client_context import Workspace
from acp_server.errors import AgentProcessError, AuthRequiredError, BrokerError, to_broker_error
from acp_server.protocol.content import (
    Json,
    build_notice,
    build_text_block,
    get_nested,
    get_prompt_text,
)
from acp_server.sessions.binding import ProcessBinding
from acp_server.sessions.commit_gate import CommitGate
from acp_server.sessions.consent import ConsentFlow
from acp_server.sessions.permissions import PermissionRequests
from acp_server.sessions.recorder import SessionRecorder
from acp_server.sessions.services import Services
from acp_server.sessions.session_files import SessionFiles
from acp_server.sessions.subscribers import Subscriber, SubscriberSet
from acp_server.sessions.turn_queue import Turn, TurnPhase
from acp_server.storage.errors import StorageError

log = logging.getLogger(__name__)

_MAX_CHECK_INTERVAL_SECONDS = 1


class TurnExecutor:
    def __init__(
        self,
        services: Services,
        driver: SessionDriver,
        binding: ProcessBinding,
        recorder: SessionRecorder,
        gate: CommitGate,
        subscribers: SubscriberSet,
        permissions: PermissionRequests,
        consent: ConsentFlow,
        files: SessionFiles,
    ) -> None:
        self._services = services
        self._driver = driver
        self._binding = binding
        self._recorder = recorder
        self._gate = gate
        self._subscribers = subscribers
        self._permissions = permissions
        self._consent = consent
        self._files = files

    def begin(self, turn: Turn) -> None:
        context = turn.sender.client.context
        options = {
            option["id"]: option.get("currentValue")
            for option in self._recorder.record.config_options
        }
        if context.unattended:
            options["unattended"] = context.unattended._asdict()
        turn.phase.move_to(TurnPhase.RUNNING)
        turn.last_activity_at = self._services.clock.get_time()
        # A client that follows turns draws its own prompt like any other, once the turn begins.
        sender = None if context.has_capability("_meta", "broker", "turns") else turn.sender
        prompt_id = get_nested(turn.params, "_meta", "broker", "promptId")
        self._recorder.begin_turn(turn.params["prompt"], options, prompt_id, sender)

    async def run(self, turn: Turn) -> None:
        """Responds as soon as the outcome is stored, and returns when the agent has stopped."""
        async with anyio.create_task_group() as tasks:
            agent_scope = anyio.CancelScope()
            tasks.start_soon(self._run_agent, turn, agent_scope)
            await self._enforce_timeouts(turn)
            agent_scope.cancel()
            self._recorder.end_turn(turn.outcome)
            try:
                await self._gate.flush()
                await self._services.store.flush(durable=True)
            except StorageError as error:
                turn.outcome = error
            turn.send_response()
        await self._files.end_turn()

    async def _run_agent(self, turn: Turn, scope: anyio.CancelScope) -> None:
        with scope:
            try:
                turn.end(await self._prompt_agent(turn))
                self._binding.consecutive_crash_count = 0
            except Exception as error:
                if not isinstance(error, BrokerError):
                    log.exception("A turn failed")
                self._binding.consecutive_crash_count += isinstance(error, AgentProcessError)
                turn.end(to_broker_error(error))
                if isinstance(error, AuthRequiredError):  # The next turn gets any new credentials.
                    self._binding.is_stale = True

    async def _prompt_agent(self, turn: Turn) -> Json:
        context = turn.sender.client.context
        await self._binding.apply_setup(self._choose_setup(turn.sender))
        agent = await self._binding.get_agent()
        self._driver.check_client(context)
        while request := self._driver.get_consent_request(context):
            await self._consent.resolve(request)
        if self._binding.is_stale:
            await self._binding.apply_setup(self._binding.setup)
            agent = await self._binding.get_agent()
        for notice in self._driver.pop_notices():
            self._recorder.emit_update(notice)
        blocks, notes = turn.params["prompt"], self._recorder.record.pending_notes
        await self._files.begin_turn(blocks)
        # More text would become a slash command's arguments.
        has_notes = notes and not get_prompt_text(blocks).lstrip().startswith("/")
        params = (
            {**turn.params, "prompt": [*blocks, _build_notes(notes)]} if has_notes else turn.params
        )
        prompt = Prompt(context, params, await self._recorder.read_interrupted_turns())
        turn.last_activity_at = self._services.clock.get_time()
        response = await self._driver.run_prompt(agent, prompt)
        # A client asks for the changes as soon as it has the response.
        if self._files.tracks_turns:
            await self._files.end_turn()
        if has_notes and response.get("stopReason") != "cancelled":
            notes.clear()
        return response

    def _choose_setup(self, sender: Subscriber) -> SessionSetup:
        """Returns the sender's setup, or the current one if its owner is attached and equal."""
        current, context = self._binding.setup, sender.client.context
        requested = build_setup(sender, current.workspace.cwd)
        owner = current.context
        is_owner_attached = any(item.client.context is owner for item in self._subscribers)
        is_equivalent = self._binding.has_sign_in(requested) and all(
            getattr(context, name) == getattr(owner, name)
            for name in ("agent_args", "unattended", "process_attributes")
        )
        if context is owner and sender.params is not current.params:
            return requested  # The owner has loaded the session again, with other parameters.
        if not (is_owner_attached and is_equivalent):
            return requested
        directories = (
            *current.workspace.additional_directories,
            *requested.workspace.additional_directories,
        )
        return current._replace(
            workspace=Workspace(current.workspace.cwd, tuple(dict.fromkeys(directories)))
        )

    async def _enforce_timeouts(self, turn: Turn) -> None:
        """Returns when `turn` has an outcome. Ends it after a long silence or its linger time."""
        clock, settings = self._services.clock, turn.sender.client.context.settings
        reported_activity_at = None
        while True:
            with clock.move_on_after(
                min(_MAX_CHECK_INTERVAL_SECONDS, settings.silence_notice_seconds / 4)
            ):
                await turn.phase.wait_until_in(TurnPhase.STOPPING)
                return
            now = clock.get_time()
            is_waiting_for_model = self._binding.get_bound_agent() and not (
                self._recorder.tool_calls.get_open_calls() or self._permissions.is_waiting
            )
            if not is_waiting_for_model:
                turn.last_activity_at = now
            silence = now - turn.last_activity_at
            if turn.linger_deadline is not None and now >= turn.linger_deadline:
                turn.cancel()
            elif silence >= settings.silence_timeout_seconds:
                turn.end(BrokerError(f"The model sent nothing for {silence:.0f} s. Try again."))
            elif (
                silence >= settings.silence_notice_seconds
                and reported_activity_at != turn.last_activity_at
            ):
                reported_activity_at = turn.last_activity_at
                hint = f"Nothing has come for {silence:.0f} s. You can wait, or cancel and retry."
                self._recorder.emit_update(
                    build_notice("info", "Still waiting for the model.", hint)
                )


def build_setup(subscriber: Subscriber, cwd: str) -> SessionSetup:
    directories = tuple(subscriber.params.get("additionalDirectories") or ())
    return SessionSetup(subscriber.client.context, Workspace(cwd, directories), subscriber.params)


def _build_notes(notes: list[str]) -> Json:
    lines = [*notes, "Read these files again before you rely on their content."]
    return build_text_block(f"\n\n<file_changes>\n{'\n'.join(lines)}\n</file_changes>")
