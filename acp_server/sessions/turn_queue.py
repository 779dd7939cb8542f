"""A session's prompts: one is current, and the others wait in order. No I/O."""

from collections import deque
from dataclasses import dataclass, field
from enum import Enum, auto

from acp_server.concurrency import Future, StateMachine
from acp_server.errors import BrokerError, RequestCancelledError
from acp_server.protocol.content import Json
from acp_server.sessions.client import Client
from acp_server.sessions.subscribers import Subscriber

MAX_QUEUED_PROMPTS = 64


class TurnPhase(Enum):
    # Not yet stored, so it ends without a trace.
    QUEUED = auto()
    RUNNING = auto()
    # The outcome is decided. The agent may still be stopping, and the next turn waits for that.
    STOPPING = auto()
    FINISHED = auto()


TURN_TRANSITIONS = {
    TurnPhase.QUEUED: {TurnPhase.RUNNING, TurnPhase.FINISHED},
    TurnPhase.RUNNING: {TurnPhase.STOPPING},
    TurnPhase.STOPPING: {TurnPhase.FINISHED},
    TurnPhase.FINISHED: set[TurnPhase](),
}


@dataclass(eq=False)
class Turn:
    sender: Subscriber
    params: Json
    # How long it may run while no client is attached.
    linger_seconds: float = 0
    phase: StateMachine[TurnPhase] = field(default_factory=lambda: StateMachine(TURN_TRANSITIONS))
    outcome: Json | BrokerError = field(default_factory=dict)
    response: Future[Json] = field(default_factory=Future)
    last_activity_at: float = 0
    linger_deadline: float | None = None

    @property
    def is_running(self) -> bool:
        return self.phase.current is TurnPhase.RUNNING

    def end(self, outcome: Json | BrokerError) -> None:
        """Decides the outcome, unless that has been done."""
        if self.phase.is_in(TurnPhase.QUEUED):
            self.outcome = outcome
            self.phase.move_to(TurnPhase.FINISHED)
            self.send_response()
        elif self.is_running:
            self.outcome = outcome
            self.phase.move_to(TurnPhase.STOPPING)

    def cancel(self) -> None:
        self.end({"stopReason": "cancelled"})

    def send_response(self) -> None:
        if isinstance(self.outcome, BrokerError):
            self.response.fail(self.outcome)
        else:
            self.response.resolve(self.outcome)


class TurnQueue:
    def __init__(self) -> None:
        self.current: Turn | None = None
        self._queued: deque[Turn] = deque()
        # Not the turn itself, which holds its prompt.
        self._was_previous_interrupted = False

    @property
    def was_interrupted(self) -> bool:
        """Whether the latest turn was cancelled or has failed."""
        if self.current is None:
            return self._was_previous_interrupted
        outcome = self.current.outcome
        return isinstance(outcome, BrokerError) or outcome.get("stopReason") == "cancelled"

    @property
    def is_idle(self) -> bool:
        return self.current is None and not self._list_queued()

    def get_running(self) -> Turn | None:
        return self.current if self.current and self.current.is_running else None

    def add(self, turn: Turn) -> None:
        self._queued = deque(self._list_queued())
        # While there is no current turn, the first queued one is about to become it.
        if len(self._queued) - (self.current is None) >= MAX_QUEUED_PROMPTS:
            raise BrokerError(f"{MAX_QUEUED_PROMPTS} prompts are already waiting in this session.")
        self._queued.append(turn)

    def select_next_turn(self) -> Turn | None:
        """Makes the next queued turn current and returns it, if the current one has finished."""
        if self.current and not self.current.phase.is_in(TurnPhase.FINISHED):
            return None
        self._queued = deque(self._list_queued())
        self._was_previous_interrupted = self.was_interrupted
        self.current = self._queued.popleft() if self._queued else None
        return self.current

    def cancel_queued(self, client: Client | None = None) -> None:
        """Cancels the queued prompts of `client`, or of all clients."""
        for turn in (*self._queued, *filter(None, [self.current])):
            if turn.phase.is_in(TurnPhase.QUEUED) and client in (None, turn.sender.client):
                turn.cancel()

    def cancel_current(self) -> None:
        if self.current:
            self.current.cancel()

    def handle_detach(self, client: Client, now: float, *, has_other_clients: bool) -> None:
        self.cancel_queued(client)
        if (turn := self.get_running()) is None:
            return
        if not has_other_clients:
            if not turn.linger_seconds:
                turn.cancel()
                return
            turn.linger_deadline = now + turn.linger_seconds
        if turn.sender.client is client:
            turn.response.fail(RequestCancelledError("The turn continues without this client."))

    def handle_attach(self) -> None:
        if self.current:
            self.current.linger_deadline = None

    def _list_queued(self) -> list[Turn]:
        return [turn for turn in self._queued if turn.phase.is_in(TurnPhase.QUEUED)]
