"""In-process replacements for the clock, a JSON-RPC peer and an agent's process."""

import asyncio
import heapq
import itertools
import json
from collections import Counter

import anyio
from anyio.abc import ByteStream

from acp_server.clock import Clock
from acp_server.protocol.content import AGENT_CHUNK, build_text_chunk
from tests.support.editor import RpcErrorResponse
from tests.support.programs import GEMINI_VERSION

TIMEOUT_SECONDS = 5
# The result of a request handler that sends no response.
NO_RESPONSE = object()
PERMISSION_OPTIONS = [
    {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
    {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
]


async def run_ready_tasks():
    """Runs the tasks that wait for neither a thread nor a timer."""
    for _ in range(30):
        await asyncio.sleep(0)


async def poll_until(condition):
    """Returns the first true value of `condition`. Polls, since the store runs in threads."""
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while not (value := condition()):
            await asyncio.sleep(0.001)
    return value


class FakeClock(Clock):
    def __init__(self):
        self._time = 0
        self._timers = []
        self._timer_ids = itertools.count()

    def get_time(self):
        return self._time

    def move_on_after(self, seconds, *, shield=False):
        scope = anyio.CancelScope(shield=shield)
        heapq.heappush(self._timers, (self._time + seconds, next(self._timer_ids), scope))
        return scope

    async def advance_time(self, seconds):
        """Expires the timers in order, including those that are set meanwhile."""
        end_time = self._time + seconds
        await run_ready_tasks()
        while self._timers and self._timers[0][0] <= end_time:
            self._time, _, scope = heapq.heappop(self._timers)
            scope.cancel()
            await run_ready_tasks()
        self._time = end_time


class MemoryStream(ByteStream):
    """The broker's end of a connection. `feed_data` supplies input, and `on_data` gets output."""

    def __init__(self, on_data=None):
        self.is_closed = False
        self.is_writable = asyncio.Event()
        self.is_writable.set()
        self._on_data = on_data
        self._input = asyncio.Queue()

    def feed_data(self, data):
        """Empty `data` is the end of the input."""
        self._input.put_nowait(data)

    async def receive(self, max_bytes=65536):
        if data := await self._input.get():
            return data
        raise anyio.EndOfStream

    async def send(self, item):
        await self.is_writable.wait()
        self._on_data(item)

    async def send_eof(self):
        self.is_closed = True

    async def aclose(self):
        self.is_closed = True


class FakePeer:
    """A JSON-RPC peer that shares no code with the broker's. By default it never responds."""

    def __init__(self):
        self.stream = MemoryStream(self._receive_lines)
        self.received = []
        self.responses = {}
        self.response_counts = Counter()

    def send_message(self, **fields):
        self.stream.feed_data(json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n")

    def notify(self, method, params):
        self.send_message(method=method, params=params)

    def request(self, method, params=None):
        """Returns the future of the result. Its `request_id` is the request's id."""
        response = _Response()
        response.request_id = len(self.responses)
        self.responses[response.request_id] = response
        self.send_message(id=response.request_id, method=method, params=params or {})
        return response

    def respond(self, request, result):
        self.send_message(id=request["id"], result=result)

    def disconnect(self):
        self.stream.feed_data(b"")

    def get_messages(self, method):
        return [message for message in self.received if message.get("method") == method]

    async def wait_for_message(self, method, index=0):
        return (await poll_until(lambda: self.get_messages(method)[index:]))[0]

    def handle_message(self, method, params, message):
        return NO_RESPONSE

    def _receive_lines(self, data):
        for message in map(json.loads, data.splitlines()):
            self.received.append(message)
            if "method" in message:
                result = self.handle_message(message["method"], message["params"], message)
                if "id" in message and result is not NO_RESPONSE:
                    self.respond(message, result)
            elif response := self.responses.get(message["id"]):
                self.response_counts[message["id"]] += 1
                response.complete(message)


class _Response:
    """An awaitable that fails a test with a timeout where a future would hang it."""

    message = None

    @property
    def is_done(self):
        return self.message is not None

    def __init__(self):
        self._completed = asyncio.Event()

    def complete(self, message):
        self.message = message
        self._completed.set()

    def __await__(self):
        yield from asyncio.wait_for(self._completed.wait(), TIMEOUT_SECONDS).__await__()
        if "error" in self.message:
            raise RpcErrorResponse(self.message["error"])
        return self.message["result"]


class FakeTurn:
    """A prompt that the agent has received."""

    def __init__(self, process, request):
        self.process, self.params = process, request["params"]
        self.session_id = self.params["sessionId"]
        self.text = next(
            (block["text"] for block in self.params["prompt"] if block["type"] == "text"), ""
        )
        self._request = request

    def send_update(self, update):
        self.process.notify("session/update", {"sessionId": self.session_id, "update": update})

    def send_text(self, text):
        self.send_update(build_text_chunk(AGENT_CHUNK, text))

    def request(self, method, **params):
        return self.process.request(method, {"sessionId": self.session_id, **params})

    def request_permission(self):
        return self.request(
            "session/request_permission", toolCall={"toolCallId": "c"}, options=PERMISSION_OPTIONS
        )

    def finish(self, stop_reason="end_turn"):
        self.respond({"stopReason": stop_reason})

    def respond(self, result):
        if self.process.running_turns.get(self.session_id) is self:
            del self.process.running_turns[self.session_id]
            self.process.respond(self._request, result)


class FakeProcess(FakePeer):
    """An agent that echoes each prompt. One that starts with "hold" runs until it is finished."""

    def __init__(self, spawner, launch, pid):
        super().__init__()
        self.launch, self.pid = launch, pid
        self.stdio, self.stderr = self.stream, MemoryStream()
        self.exit_status = None
        self.running_turns = {}
        # The option values of each open session.
        self.sessions = {}
        self._spawner = spawner
        self._session_numbers = itertools.count(1)

    def get_exit_status(self):
        return self.exit_status

    async def terminate(self, close_stdin):
        close_stdin()
        self.exit(0)

    def exit(self, status=1, stderr=""):
        if self.exit_status is None:
            self.exit_status = status
            self.running_turns.clear()
            self.sessions.clear()
            if stderr:
                self.stderr.feed_data(stderr.encode())
            self.stderr.feed_data(b"")
            self.disconnect()

    def handle_message(self, method, params, message):
        if method in self._spawner.ignored_methods or self.exit_status is not None:
            return NO_RESPONSE
        session_id = params.get("sessionId")
        match method:
            case "initialize":
                return {
                    "protocolVersion": 1,
                    "agentCapabilities": {
                        "loadSession": True,
                        "sessionCapabilities": {"close": {}},
                    },
                    "_meta": {"gemini": {"bridge": True, "version": GEMINI_VERSION}},
                }
            case "session/new" | "session/load":
                return self._open_session(session_id)
            case "session/close":
                self.sessions.pop(session_id, None)
            case "session/set_config_option":
                self.sessions[session_id][params["configId"]] = params["value"]
                return {"configOptions": self._describe_options(session_id)}
            case "session/prompt":
                self._start_turn(FakeTurn(self, message))
                return NO_RESPONSE
            case "session/cancel" if session_id in self.running_turns:
                self.running_turns[session_id].finish("cancelled")
        return {}

    def _open_session(self, session_id):
        session_id = session_id or f"{self._spawner.id_prefix}{next(self._session_numbers)}"
        self.sessions[session_id] = {"mode": "default", "model": "small"}
        return {
            "sessionId": session_id,
            "configOptions": self._describe_options(session_id),
            "_meta": {"gemini": self._spawner.session_metadata},
        }

    def _describe_options(self, session_id):
        choices = {"mode": ("default", "autoEdit"), "model": ("small", "large")}
        return [
            {"id": key, "name": key, "category": key, "type": "select", "currentValue": value}
            | {"options": [{"value": choice, "name": choice} for choice in choices[key]]}
            for key, value in self.sessions[session_id].items()
        ]

    def _start_turn(self, turn):
        if turn.session_id in self.running_turns or turn.session_id not in self.sessions:
            self._spawner.protocol_errors.append(
                f"The prompt {turn.text!r} arrived in an invalid state."
            )
        self.running_turns[turn.session_id] = turn
        self._spawner.turns.append(turn)
        if not turn.text.startswith("hold"):
            turn.send_text(turn.text)
            turn.finish()


class FakeSpawner:
    def __init__(self):
        self.processes = []
        self.turns = []
        self.protocol_errors = []
        self.ignored_methods = set()
        # `_meta.gemini` in the response that opens a session.
        self.session_metadata = {}
        # The prefix of the session ids that a process assigns. Each process counts from 1.
        self.id_prefix = "session-"

    def __call__(self, launch):
        # Above Linux's maximum, so that it names no real process.
        self.processes.append(FakeProcess(self, launch, 2**22 + 1 + len(self.processes)))
        return self.processes[-1]

    def list_running(self):
        return [process for process in self.processes if process.exit_status is None]

    async def wait_for_turn(self, text):
        return await poll_until(lambda: next((t for t in self.turns if t.text == text), None))
