"""An ACP client for pytest-lsp: pygls's JSON-RPC, with newline framing instead of headers."""

import asyncio
import itertools
import json
from pathlib import Path

from pygls.client import JsonRPCClient

from tests.support import schema

FILE_CAPABILITIES = {"fs": {"readTextFile": True, "writeTextFile": True}}
NOTICE_CAPABILITIES = {"session": {"notices": {}}}


class RpcErrorResponse(Exception):
    """A JSON-RPC error, received or to be sent."""

    def __init__(self, error):
        super().__init__(error)
        self.code, self.message, self.data = error["code"], error["message"], error.get("data")


def build_text_block(text):
    return {"type": "text", "text": text}


def select_option(kind):
    """Returns a permission request handler that selects the first option of `kind`."""

    async def handle_request(params):
        option = next(option for option in params["options"] if option["kind"] == kind)
        return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}

    return handle_request


async def never_respond(params):
    await asyncio.Event().wait()


async def expect_error(request):
    try:
        result = await request
    except RpcErrorResponse as error_response:
        return error_response
    raise AssertionError(f"expected an error, got {result}")


class _LineWriter:
    def __init__(self, stream):
        self.stream = stream

    def write(self, data):
        self.stream.write(data + b"\n")


class Editor(JsonRPCClient):
    def __init__(self, cwd, *, checks_schema=True, line_limit=2**28):
        super().__init__()
        self.cwd = str(cwd)
        self.received = []
        self.protocol_errors = []
        self.protocol_version = 1
        self.handlers = {
            "session/request_permission": select_option("allow_once"),
            "fs/read_text_file": self._read_file,
            "fs/write_text_file": self._write_file,
        }
        self.is_reading = asyncio.Event()
        self.is_reading.set()
        self._checks_schema = checks_schema
        self._line_limit = line_limit
        self._ids = itertools.count(1)
        self._methods = {}
        self._message_received = asyncio.Event()
        self._handler_tasks = set()

    async def start_io(self, cmd, *args, **kwargs):
        pipe = asyncio.subprocess.PIPE
        self.process = self._server = await asyncio.create_subprocess_exec(
            cmd,
            *args,
            stdin=pipe,
            stdout=pipe,
            stderr=asyncio.subprocess.DEVNULL,
            cwd=self.cwd,
            limit=self._line_limit,
            start_new_session=True,
            **kwargs,
        )
        self.protocol.set_writer(_LineWriter(self.process.stdin), include_headers=False)
        self._reader = asyncio.create_task(self._read_messages())

    async def quit(self):
        """Closes stdin, as an editor does, and returns the exit status."""
        self.is_reading.set()
        self.process.stdin.close()
        status = await self.process.wait()
        await asyncio.shield(self._reader)
        for task in self._handler_tasks:
            task.cancel()
        return status

    def request(self, method, params=None, request_id=None):
        request_id = next(self._ids) if request_id is None else request_id
        self._methods[request_id] = method
        response = self.protocol.send_request_async(method, params or {}, request_id)
        if self._reader.done():
            self._fail_requests()
        return response

    def notify(self, method, params):
        self.protocol.notify(method, params)

    async def send_bytes(self, data):
        self.process.stdin.write(data)
        await self.process.stdin.drain()

    async def wait_for(self, condition):
        """Returns the first true value of `condition`, which is evaluated after each message."""
        async with asyncio.timeout(60):
            while not (value := condition()):
                self._message_received.clear()
                await self._message_received.wait()
        return value

    def get_calls(self, method):
        return [message["params"] for message in self.received if message.get("method") == method]

    async def new_session(self, **params):
        result = await self.request("session/new", {"cwd": self.cwd, "mcpServers": [], **params})
        return Session(self, result["sessionId"], result)

    async def open_session(self, session_id, method="load", **params):
        request_params = {"sessionId": session_id, "cwd": self.cwd, "mcpServers": [], **params}
        result = await self.request(f"session/{method}", request_params)
        return Session(self, result.get("sessionId", session_id), result)

    async def _read_messages(self):
        while await self.is_reading.wait() and (
            line := await self.process.stdout.readline()
        ).endswith(b"\n"):
            try:
                message = json.loads(line)
            except ValueError:
                self.protocol_errors.append(f"not JSON: {line[:200]}")
                continue
            self._dispatch_message(message)
            self._message_received.set()
        self._fail_requests()

    def _fail_requests(self):
        while self.protocol._request_futures:
            _, future = self.protocol._request_futures.popitem()
            if not future.done():
                future.set_exception(ConnectionError("the agent has disconnected"))

    def _dispatch_message(self, message):
        self.received.append(message)
        method = None if "method" in message else self._methods.get(message.get("id"))
        if method == "initialize" and "result" in message:
            self.protocol_version = message["result"]["protocolVersion"]
        if self._checks_schema and ("result" not in message or method):
            self.protocol_errors += schema.list_message_errors(
                message, method, self.protocol_version
            )
        if "method" in message:
            if "id" in message:
                self._handler_tasks.add(asyncio.create_task(self._handle_request(message)))
        elif future := self.protocol._request_futures.pop(message["id"], None):
            if "error" in message:
                future.set_exception(RpcErrorResponse(message["error"]))
            else:
                future.set_result(message["result"])
        elif method:
            self.protocol_errors.append(f"duplicate response to {method}")

    async def _handle_request(self, request):
        try:
            response_fields = {"result": await self.handlers[request["method"]](request["params"])}
        except RpcErrorResponse as error_response:
            response_fields = {"error": error_response.args[0]}
        self.protocol._send_data({"jsonrpc": "2.0", "id": request["id"], **response_fields})

    async def _read_file(self, params):
        if not Path(params["path"]).exists():
            raise RpcErrorResponse({"code": -32002, "message": "Resource not found"})
        return {"content": Path(params["path"]).read_text()}

    async def _write_file(self, params):
        Path(params["path"]).write_text(params["content"])
        return {}


class Session:
    def __init__(self, editor, session_id, open_response):
        self.editor, self.id, self.open_response = editor, session_id, open_response

    @property
    def pid(self):
        return self.open_response["_meta"]["broker"]["identity"]["pid"]

    def request(self, method, request_id=None, **params):
        return self.editor.request(
            f"session/{method}", {"sessionId": self.id, **params}, request_id
        )

    def prompt(self, *blocks, **params):
        blocks = [build_text_block(block) if isinstance(block, str) else block for block in blocks]
        return self.request("prompt", prompt=blocks, **params)

    def cancel(self):
        self.editor.notify("session/cancel", {"sessionId": self.id})

    def get_updates(self, *kinds):
        updates = [
            params["update"]
            for params in self.editor.get_calls("session/update")
            if params["sessionId"] == self.id
        ]
        return [update for update in updates if not kinds or update["sessionUpdate"] in kinds]

    def get_texts(self, kind="agent_message_chunk"):
        return [update["content"].get("text", "") for update in self.get_updates(kind)]

    def get_agent_text(self):
        return "".join(self.get_texts())

    def get_notice_text(self):
        return " ".join(
            f"{notice['title']} {notice['description']}" for notice in self.get_updates("notice")
        )

    def wait_for_agent_text(self, text):
        return self.editor.wait_for(lambda: text in self.get_agent_text())

    def wait_for_updates(self, kind):
        return self.editor.wait_for(lambda: self.get_updates(kind))

    def wait_for_permission_request(self):
        return self.editor.wait_for(lambda: self.editor.get_calls("session/request_permission"))

    def get_tool_statuses(self):
        calls = self.get_updates("tool_call", "tool_call_update")
        return list({call["toolCallId"]: call.get("status") for call in calls}.values())
