"""The clients that have one session open."""

from collections.abc import Iterator
from enum import Enum, auto

from acp_server.concurrency import StateMachine
from acp_server.protocol.child_sessions import CHILD_UPDATE, ChildFlattener
from acp_server.protocol.client_view import ClientView
from acp_server.protocol.content import TURN_NOTIFICATION, Json
from acp_server.protocol.fallbacks import UpdateFallbacks
from acp_server.sessions.client import Client


class SubscriberState(Enum):
    # Keeps the session open, but is sent nothing yet.
    ATTACHING = auto()
    # Live messages are buffered until the replay and the response have been sent.
    BUFFERING = auto()
    ACTIVE = auto()


SUBSCRIBER_TRANSITIONS = {
    SubscriberState.ATTACHING: {SubscriberState.BUFFERING},
    SubscriberState.BUFFERING: {SubscriberState.ACTIVE},
    SubscriberState.ACTIVE: set[SubscriberState](),
}


class Subscriber:
    def __init__(self, client: Client, session_id: str, params: Json) -> None:
        """`params` are those of the request with which `client` opened the session."""
        self.client = client
        self.params = params
        self.state = StateMachine(SUBSCRIBER_TRANSITIONS)
        self._envelope = {"sessionId": session_id}
        self._flattener = None if client.context.has_capability("subagents") else ChildFlattener()
        # By child session id, and None for the session itself.
        self._views: dict[str | None, tuple[UpdateFallbacks, ClientView]] = {}
        self._buffer = bytearray()

    def encode_update(
        self, update: Json, envelope: Json | None = None, *, is_replay: bool = False
    ) -> bytes:
        """Returns the lines for this client, which may be none. `envelope` has other parameters."""
        child_id, updates = None, [update]
        if self._flattener:
            updates = list(self._flattener.convert_update(update))
        elif update["sessionUpdate"] == CHILD_UPDATE:
            child_id, updates = update["sessionId"], [update["update"]]
        if child_id not in self._views:
            capabilities = self.client.context.capabilities
            self._views[child_id] = (UpdateFallbacks(capabilities), ClientView(capabilities))
        fallbacks, view = self._views[child_id]
        lines = [
            self._encode_converted(converted, envelope or {}, child_id)
            for original in updates
            for fallback in fallbacks.convert_update(original)
            if (converted := view.convert_update(fallback, is_replay=is_replay))
        ]
        return b"".join(lines)

    def _encode_converted(self, update: Json, envelope: Json, child_id: str | None) -> bytes:
        if update["sessionUpdate"] == TURN_NOTIFICATION:
            fields = {key: value for key, value in update.items() if key != "sessionUpdate"}
            return self.encode_notification(TURN_NOTIFICATION, fields)
        session_id = child_id or self._envelope["sessionId"]
        params = {**envelope, "sessionId": session_id, "update": update}
        return self.client.connection.encode_notification("session/update", params)

    def encode_notification(self, method: str, params: Json) -> bytes:
        return self.client.connection.encode_notification(method, params | self._envelope)

    def send_line(self, line: bytes) -> None:
        connection = self.client.connection
        if self.state.current is SubscriberState.ACTIVE:
            connection.send_line(line)
        elif len(self._buffer) <= connection.max_backlog_bytes:
            self._buffer += line
        else:
            connection.close()

    def activate(self) -> None:
        self.state.move_to(SubscriberState.ACTIVE)
        if self._buffer:
            self.send_line(self._buffer.take_bytes())


class SubscriberSet:
    def __init__(self) -> None:
        self._subscribers: list[Subscriber] = []

    def __iter__(self) -> Iterator[Subscriber]:
        return iter(self._subscribers.copy())

    def __len__(self) -> int:
        return len(self._subscribers)

    def add(self, subscriber: Subscriber) -> None:
        self._subscribers.append(subscriber)

    def discard(self, subscriber: Subscriber) -> None:
        if subscriber in self._subscribers:
            self._subscribers.remove(subscriber)

    def begin_buffering(self, subscriber: Subscriber) -> None:
        """A client that loads a session again must not get live updates during the replay."""
        subscriber.state.move_to(SubscriberState.BUFFERING)
        self._discard_active(subscriber.client)

    def activate(self, subscriber: Subscriber) -> None:
        """Replaces the client's active subscriber, if two of its loads have overlapped."""
        self._discard_active(subscriber.client)
        subscriber.activate()

    def list_receiving(self) -> list[Subscriber]:
        return [
            item
            for item in self._subscribers
            if item.state.current is not SubscriberState.ATTACHING
        ]

    def choose_client(self, preferred: Client | None) -> Client | None:
        """Returns `preferred` if it is attached, or else the client that attached first."""
        clients = [subscriber.client for subscriber in self.list_active()]
        return preferred if preferred in clients else next(iter(clients), None)

    def list_active(self) -> list[Subscriber]:
        return [item for item in self._subscribers if item.state.current is SubscriberState.ACTIVE]

    def find_active(self, client: Client) -> Subscriber | None:
        return next((item for item in self.list_active() if item.client is client), None)

    def _discard_active(self, client: Client) -> None:
        if previous := self.find_active(client):
            self.discard(previous)
