"""Stores an agent's notifications, and passes them to the session's clients."""

from acp_server.agents.interface import Agent, DriverEvent, HistoryEntry, SessionDriver
from acp_server.clock import Clock
from acp_server.protocol import child_sessions, config_options
from acp_server.protocol.config_options import MODE
from acp_server.protocol.content import Json
from acp_server.sessions import slash_commands
from acp_server.sessions.commit_gate import CommitGate
from acp_server.sessions.elicitation import COMPLETION_METHOD
from acp_server.sessions.recorder import STORED_STATE_KINDS, SessionRecorder
from acp_server.sessions.session_files import SessionFiles
from acp_server.sessions.subscribers import SubscriberSet
from acp_server.sessions.terminal_content import TerminalContent
from acp_server.sessions.terminals import SessionTerminals
from acp_server.sessions.turn_queue import TurnPhase, TurnQueue

# The kinds of tool call that change no file.
_READ_ONLY_KINDS = ("read", "search", "think", "fetch", "switch_mode")
_STATUS_METHODS = ("auth/status_update", "quota/status_update")


class AgentEvents:
    def __init__(
        self,
        agent: Agent,
        driver: SessionDriver,
        clock: Clock,
        recorder: SessionRecorder,
        gate: CommitGate,
        subscribers: SubscriberSet,
        turns: TurnQueue,
        files: SessionFiles,
        terminals: SessionTerminals,
    ) -> None:
        self.child_ids: set[str] = set()
        # The URL elicitations whose completion the agent may still announce.
        self.elicitation_ids: set[str] = set()
        self._agent = agent
        self._driver = driver
        self._clock = clock
        self._recorder = recorder
        self._gate = gate
        self._subscribers = subscribers
        self._turns = turns
        self._files = files
        self._terminal_content = TerminalContent(terminals, self._emit_update)

    def handle_event(self, event: DriverEvent) -> None:
        if isinstance(event, HistoryEntry):
            self._recorder.append_history(event.data)
        elif event.method == "session/update":
            self._handle_update(event.params["update"], event.params)
            if turn := self._turns.current:
                turn.last_activity_at = self._clock.get_time()
        elif "sessionId" not in event.params:
            self._handle_process_notification(*event)
        elif event.method.startswith("_"):
            self._recorder.broadcast_notification(*event)

    def get_child_id(self, params: Json) -> str | None:
        """Returns the id of the child session that a message of the agent belongs to."""
        session_id = params.get("sessionId")
        return session_id if session_id != self._driver.agent_session_id else None

    def _handle_update(self, update: Json, envelope: Json) -> None:
        kind, turn = update["sessionUpdate"], self._turns.current
        options, child_id = self._recorder.record.config_options, self.get_child_id(envelope)
        if kind == "tool_call" and update.get("kind") not in _READ_ONLY_KINDS:
            self._files.expect_changes()
        if announced_id := child_sessions.get_announced_id(update):
            self.child_ids.add(announced_id)
        if child_id or kind in child_sessions.KINDS:
            # A child may outlive a cancelled turn, and its last state must reach the clients.
            own_ids = {self._driver.agent_session_id: self._recorder.record.id}
            self._terminal_content.emit_update(
                child_sessions.replace_ids(update, own_ids), envelope
            )
        elif kind == "current_mode_update":
            self._recorder.set_options(
                config_options.replace_fields(options, MODE, currentValue=update["currentModeId"])
            )
        elif kind == "config_option_update":
            self._recorder.set_options(self._driver.merge_options(options, update["configOptions"]))
        elif kind == "available_commands_update":
            self._emit_update(slash_commands.add_commands(update, self._agent), envelope)
        elif not (turn and turn.phase.is_in(TurnPhase.STOPPING)) or kind in STORED_STATE_KINDS:
            self._terminal_content.emit_update(update, envelope)

    def _emit_update(self, update: Json, envelope: Json) -> None:
        if child_id := self.get_child_id(envelope):
            update = child_sessions.wrap_update(child_id, update)
        self._recorder.emit_update(update, envelope)

    def _handle_process_notification(self, method: str, params: Json) -> None:
        """Every session of the process gets a notification that names no session."""
        subscribers = self._subscribers.list_receiving()
        if method == COMPLETION_METHOD and params.get("elicitationId") in self.elicitation_ids:
            self.elicitation_ids.remove(params["elicitationId"])
            receivers = [
                item
                for item in subscribers
                if item.client.context.has_capability("elicitation", "url")
            ]
        elif method in _STATUS_METHODS or method.startswith("_"):
            # A client takes these for the state of the agent that `initialize` described.
            receivers = [item for item in subscribers if item.client.agent.name == self._agent.name]
        else:
            return
        for subscriber in receivers:
            line = subscriber.client.connection.encode_notification(method, params)
            self._gate.enqueue_line(subscriber, line)
