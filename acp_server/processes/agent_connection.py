"""The ACP connection to one agent process, which the sessions of one launch key share."""

import logging
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

import anyio
import msgspec

from acp_server import __version__
from acp_server.clock import Clock
from acp_server.concurrency import Future
from acp_server.errors import AgentProcessError, BrokerError, SessionNotFoundError
from acp_server.jsonrpc.connection import Handler, JsonRpcConnection, Request
from acp_server.jsonrpc.errors import ConnectionClosedError
from acp_server.jsonrpc.tracing import create_tracer
from acp_server.processes.process import Process, describe_exit_status
from acp_server.protocol.backlog import join_backlog
from acp_server.protocol.child_sessions import get_announced_id
from acp_server.protocol.content import PROTOCOL_VERSION, Json
from acp_server.protocol.validation import FieldError, convert_json
from acp_server.redaction import Redactor
from acp_server.settings import Settings

log = logging.getLogger(__name__)

CANCEL_TIMEOUT_SECONDS = 15
_EXIT_POLL_SECONDS = 2
_STDERR_TIMEOUT_SECONDS = 0.2
_MAX_OUTPUT_BYTES = 16 * 1024
_MAX_SHOWN_OUTPUT_LENGTH = 2000
_MAX_EARLY_NOTIFICATIONS = 256
_ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# An agent keeps one set of capabilities for all its sessions. The broker serves or converts what
# a particular client lacks. It leaves out `promptSuggestions`, which costs a model request for each
# turn, and `tokenUsage`, with which an agent omits the `usage` of its response.
_INITIALIZE_PARAMS = {
    "protocolVersion": PROTOCOL_VERSION,
    "clientCapabilities": {
        "fs": {"readTextFile": True, "writeTextFile": True},
        "terminal": True,
        "auth": {"terminal": True},
        "elicitation": {"form": {}, "url": {}},
        "plan": {},
        "subagents": {},
        "session": {
            "notices": {},
            "compaction": {},
            "configOptions": {"boolean": {}},
            "cursors": {},
        },
        "_meta": {"terminal_output": True, "terminal-auth": True},
    },
    "clientInfo": {"name": "gemini-broker", "version": __version__},
}


class _Usage(msgspec.Struct, rename="camel"):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None


class _PromptResponse(msgspec.Struct, rename="camel"):
    """The fields that the broker stores."""

    stop_reason: str | None = None
    usage: _Usage | None = None


class _SpareSession(NamedTuple):
    params: Json
    response: Future[Any]
    expires_at: float


class MessageListener(Protocol):
    def on_agent_notification(self, method: str, params: Json) -> None: ...

    async def on_agent_request(self, method: str, params: Json) -> Any: ...


class SessionListener(MessageListener, Protocol):
    """Receives the messages of one session."""

    def on_agent_exit(self) -> None: ...

    async def wait_for_capacity(self) -> None: ...


class AgentConnection(Handler):
    def __init__(self, process: Process, settings: Settings, clock: Clock) -> None:
        self.launch = process.launch
        self.pid = process.pid
        # Set by a turn, or by an extension request without a session. It ends a crash streak.
        self.has_completed_work = False
        self.has_crashed = False
        # Set if a cancelled turn did not stop. The process then takes no new session.
        self.has_stuck_turn = False
        # Set once `send_setup_requests` has succeeded.
        self.has_setup = False
        # The error for every request, once the process has exited.
        self.exit_error = Future[AgentProcessError]()
        self._process = process
        self._clock = clock
        self._timeout = settings.start_timeout_seconds
        tracer = create_tracer(f"agent {self.pid}", self.launch.env) if settings.trace else None
        self._connection = JsonRpcConnection(process.stdio, self, tracer=tracer)
        self._initialize_response = Future[Json]()
        # Resolved with None if the process exits by itself.
        self._stop_reason = Future[str | None]()
        self._stderr_closed = anyio.Event()
        self._output = b""
        self._listeners: dict[str, SessionListener] = {}
        self._stream_listeners: dict[str, Callable[[str, Json], None]] = {}
        self._early_notifications: list[tuple[str, Json]] = []
        self._auth_listener: MessageListener | None = None
        self._auth_lock = anyio.Lock(fast_acquire=True)
        self._setup_lock = anyio.Lock(fast_acquire=True)
        self._spare_session: _SpareSession | None = None
        self._spare_lifetime_seconds = settings.child_idle_seconds
        self._opening_count = 0
        self._running_turn_count = 0

    @property
    def is_running(self) -> bool:
        return not self._stop_reason.is_done and self._process.get_exit_status() is None

    async def wait_until_initialized(self) -> Json:
        """Returns the agent's response to `initialize`."""
        return await self._initialize_response.get_result()

    async def send_request(self, method: str, params: Json) -> Any:
        """Returns the result of a request that the agent must answer within the start timeout."""
        await self.wait_until_initialized()
        with self._clock.move_on_after(self._timeout):
            return await self.forward_request(method, params)
        raise self._build_error(self._describe_timeout(f"answer {method}"))

    async def forward_request(
        self, method: str, params: Json, on_notification: Callable[[str, Json], None] | None = None
    ) -> Any:
        """Returns the result of a client's request, which waits until that client cancels it.

        `on_notification` receives the notifications that have the `streamId` of `params`.
        """
        await self.wait_until_initialized()
        stream_id = str(params.get("streamId"))
        if on_notification and "streamId" in params:
            self._stream_listeners[stream_id] = on_notification
        try:
            result = await self._connection.send_request(method, params)
        except ConnectionClosedError:
            raise await self.exit_error.get_result() from None
        finally:
            self._stream_listeners.pop(stream_id, None)
        self.has_completed_work |= method.startswith("_") and "sessionId" not in params
        return result

    async def authenticate(self, params: Json, listener: MessageListener) -> None:
        """Until the response, `listener` receives the messages that name no session."""
        async with self._auth_lock:
            self._auth_listener = listener
            try:
                await self.forward_request("authenticate", params)
            finally:
                self._auth_listener = None

    async def send_setup_requests(self, requests: Iterable[tuple[str, Json]]) -> None:
        """Sends the requests that are part of the launch key, once for all its users."""
        async with self._setup_lock:
            if not self.has_setup:
                for method, params in requests:
                    await self.send_request(method, params)
                self.has_setup = True

    async def send_notification(self, method: str, params: Json) -> None:
        await self.wait_until_initialized()
        self._connection.send_notification(method, params)

    async def open_session(self, method: str, params: Json) -> Json:
        """Sends a request such as `session/new`. Call `add_listener` before the next `await`."""
        self._opening_count += 1
        try:
            if method == "session/new" and (response := await self._take_spare_session(params)):
                return response
            return await self.send_request(method, params) or {}
        finally:
            self._opening_count -= 1

    def start_spare_session(self, params: Json) -> None:
        """Opens a session ahead of time, for the next `session/new` with the same `params`."""
        if self._spare_session is None:
            _, response = self._connection.start_request("session/new", params)
            expires_at = self._clock.get_time() + self._spare_lifetime_seconds
            self._spare_session = _SpareSession(params, response, expires_at)

    async def send_prompt(self, params: Json) -> Json:
        """Cancelling the calling task cancels the turn, and waits for the agent to stop it."""
        await self.wait_until_initialized()
        _, response = self._connection.start_request("session/prompt", params)
        self._running_turn_count += 1
        try:
            result: Json = await response.get_result()
        except ConnectionClosedError:
            raise await self.exit_error.get_result() from None
        finally:
            if not response.is_done:
                self._connection.send_notification(
                    "session/cancel", {"sessionId": params["sessionId"]}
                )
                with self._clock.move_on_after(CANCEL_TIMEOUT_SECONDS, shield=True):
                    await response.wait()
                self.has_stuck_turn |= not response.is_done
            self._running_turn_count -= 1
            # The turns of other sessions finish first.
            if self.has_stuck_turn and not self._running_turn_count:
                self.stop("was stopped, because a cancelled turn did not end")
        self.has_completed_work = True
        try:
            convert_json(result, _PromptResponse, "result")
        except FieldError as error:
            raise BrokerError(f"{self.launch.name} sent an invalid response: {error}.") from None
        return result

    def add_listener(self, session_id: str, listener: SessionListener) -> None:
        """Routes a session's messages, including those that came before its id was known."""
        if self._listeners.setdefault(session_id, listener) is not listener:
            raise BrokerError(f"{self.launch.name} uses the id {session_id!r} for two sessions.")
        notifications, self._early_notifications = self._early_notifications, []
        for method, params in notifications:
            self.on_notification(method, params)

    def has_listener(self, session_id: str) -> bool:
        return session_id in self._listeners

    def remove_listener(self, listener: SessionListener) -> None:
        self._listeners = {
            id_: item for id_, item in self._listeners.items() if item is not listener
        }

    def stop(self, reason: str = "was stopped by the broker") -> None:
        self._stop_reason.resolve(reason)

    async def run(self) -> None:
        """Returns when the process and its descendants have exited."""
        async with anyio.create_task_group() as tasks:
            tasks.cancel_scope.shield = True
            for task in (
                self._connection.run,
                self._read_stderr,
                self._initialize,
                self._poll_exit,
            ):
                tasks.start_soon(task)
            reason = await self._stop_reason.get_result()
            self.has_crashed = reason is None
            for listener in self._list_listeners():
                listener.on_agent_exit()
            await self._process.terminate(self._connection.close)
            with anyio.move_on_after(_STDERR_TIMEOUT_SECONDS):
                await self._stderr_closed.wait()
            error = self._build_error(
                reason or describe_exit_status(self._process.get_exit_status())
            )
            log.info("pid %d: %s", self.pid, error.message)
            self._initialize_response.fail(error)
            self.exit_error.resolve(error)
            tasks.cancel_scope.cancel()

    async def on_request(self, request: Request) -> Any:
        session_id = str(request.params.get("sessionId"))
        has_session = "sessionId" in request.params
        listener = self._listeners.get(session_id) if has_session else self._auth_listener
        if listener is None:
            raise SessionNotFoundError(session_id, "no client has it open")
        return await listener.on_agent_request(request.method, request.params)

    def on_notification(self, method: str, params: Json) -> None:
        if listener := self._listeners.get(str(params.get("sessionId"))):
            if child_id := get_announced_id(params.get("update")):
                self._listeners.setdefault(child_id, listener)
            listener.on_agent_notification(method, params)
        elif stream_listener := self._stream_listeners.get(str(params.get("streamId"))):
            stream_listener(method, params)
        elif params.keys().isdisjoint(("sessionId", "streamId")):
            for receiver in filter(None, (*self._list_listeners(), self._auth_listener)):
                receiver.on_agent_notification(method, params)
        elif (self._opening_count or self._spare_session) and len(
            self._early_notifications
        ) < _MAX_EARLY_NOTIFICATIONS:
            self._early_notifications.append((method, params))

    def merge_messages(self, messages: Iterable[Json]) -> Iterable[Json]:
        return join_backlog(list(messages))

    async def wait_for_capacity(self) -> None:
        """All sessions write to one store, so any listener can tell."""
        if listener := next(iter(self._listeners.values()), None):
            await listener.wait_for_capacity()

    def on_invalid_line(self, line: bytes) -> bool:
        self._record_output(line + b"\n")
        return True

    def on_eof(self) -> None:
        self._stop_reason.resolve(None)

    async def _take_spare_session(self, params: Json) -> Json | None:
        """Returns its response. Closes it if it has other parameters or has expired."""
        spare, self._spare_session = self._spare_session, None
        if spare is not None:
            with self._clock.move_on_after(self._timeout), suppress(BrokerError):
                response: Json = await spare.response.get_result()
                if spare.params == params and self._clock.get_time() < spare.expires_at:
                    return response
                await self.send_request("session/close", {"sessionId": response["sessionId"]})
        return None

    def _list_listeners(self) -> list[SessionListener]:
        """A session's listener is also registered for each of its child sessions."""
        return list(dict.fromkeys(self._listeners.values()))

    async def _initialize(self) -> None:
        with self._clock.move_on_after(self._timeout):
            try:
                response = await self._connection.send_request("initialize", _INITIALIZE_PARAMS)
                self._initialize_response.resolve(response)
            except ConnectionClosedError:
                pass  # `run` reports the exit.
            except BrokerError as error:
                self.stop(f"rejected initialize: {error.message}")
            return
        self.stop(self._describe_timeout("start"))

    async def _poll_exit(self) -> None:
        """Detects an exit that closes no pipe, because a descendant has inherited it."""
        while self._process.get_exit_status() is None:
            await self._clock.sleep(_EXIT_POLL_SECONDS)
        self._stop_reason.resolve(None)

    async def _read_stderr(self) -> None:
        async with self._process.stderr as stderr:
            async for data in stderr:
                self._record_output(data)
        self._stderr_closed.set()

    def _record_output(self, data: bytes) -> None:
        self._output = (self._output + data[-_MAX_OUTPUT_BYTES:])[-_MAX_OUTPUT_BYTES:]

    def _describe_timeout(self, action: str) -> str:
        return (
            f"did not {action} within {self._timeout:g} s. {self.launch.timeout_hint}"
            "If it only needs longer, raise the setting start_timeout_seconds"
        )

    def _build_error(self, cause: str) -> AgentProcessError:
        output = _ANSI_ESCAPE.sub("", self._output.decode(errors="replace")).strip()
        output = Redactor(self.launch.env).redact_text(output)
        if len(output) > _MAX_SHOWN_OUTPUT_LENGTH:
            # A rejected flag is named first and followed by pages of help. A crash comes last.
            half = _MAX_SHOWN_OUTPUT_LENGTH // 2
            output = f"{output[:half]}\n[...]\n{output[-half:]}"
        hints = dict.fromkeys(hint for text, hint in self.launch.error_hints if text in output)
        sentences = [f"{self.launch.name} {cause}.", *hints]
        if output:
            sentences.append(f"Its last output:\n{output}")
        data = {"pid": self.pid, "exitStatus": self._process.get_exit_status(), "stderr": output}
        return AgentProcessError(" ".join(sentences), data)
