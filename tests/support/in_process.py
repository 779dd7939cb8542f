"""The real broker, store and drivers in this process, with a fake clock and fake agents."""

import asyncio
import os
from contextlib import asynccontextmanager

import anyio

from acp_server import hello
from acp_server.agents.registry import AgentRegistry
from acp_server.client_context import ClientContext
from acp_server.errors import BrokerError
from acp_server.protocol.transcript import Transcript
from acp_server.server.broker import Broker
from acp_server.server.client_connection import serve_client
from acp_server.storage.store import open_store
from tests.support.editor import build_text_block
from tests.support.environment import write_file
from tests.support.fakes import TIMEOUT_SECONDS, FakeClock, FakePeer, FakeSpawner, poll_until

CAPABILITIES = {
    "fs": {"readTextFile": True, "writeTextFile": True},
    "session": {"notices": {}},
    "_meta": {"broker": {"turns": True, "rewind": True}},
}


class FakeClient(FakePeer):
    def __init__(self, cwd):
        super().__init__()
        self.cwd = str(cwd)

    async def new_session(self, **params):
        result = await self.request("session/new", {"cwd": self.cwd, "mcpServers": [], **params})
        return result["sessionId"]

    def call(self, session_id, method, **params):
        return self.request(f"session/{method}", {"sessionId": session_id, **params})

    def open_session(self, session_id, method="load", **params):
        return self.call(session_id, method, cwd=self.cwd, mcpServers=[], **params)

    def prompt(self, session_id, text, **extension):
        meta = {"_meta": {"broker": extension}} if extension else {}
        return self.call(session_id, "prompt", prompt=[build_text_block(text)], **meta)

    def set_option(self, session_id, option_id, value):
        return self.call(session_id, "set_config_option", configId=option_id, value=value)

    def cancel(self, session_id):
        self.notify("session/cancel", {"sessionId": session_id})

    def select_option(self, request, option_id):
        self.respond(request, {"outcome": {"outcome": "selected", "optionId": option_id}})

    async def synchronize(self):
        """Returns when the broker has read all earlier messages of this client."""
        await self.request("_broker/status")

    def get_updates(self, session_id, start_index=0):
        """Returns the session's updates and turn markers, from `received[start_index]` on."""
        updates = []
        for message in self.received[start_index:]:
            method, params = message.get("method"), dict(message.get("params", {}))
            if params.pop("sessionId", None) != session_id:
                continue
            if method in ("session/update", "_broker/event"):
                updates.append(params["update"])
            elif method == "_broker/turn":
                updates.append({"sessionUpdate": method, **params})
        return updates

    def get_turns(self, session_id, start_index=0):
        return Transcript(self.get_updates(session_id, start_index)).to_json()["turns"]

    def get_texts(self, session_id):
        """Returns the text of each user and agent message."""
        items = [*turn["items"] for turn in self.get_turns(session_id)]
        return [item["content"][0].get("text") for item in items if item["type"] == "message"]


class BrokerHarness:
    def __init__(self, tasks, store, home):
        self.clock, self.spawner, self.store = FakeClock(), FakeSpawner(), store
        self.project = home / "project"
        self.project.mkdir(exist_ok=True)
        self.env = {"HOME": str(home), "PATH": str(home / "bin"), "GEMINI_API_KEY": "fake-api-key"}
        self.broker = Broker(tasks, store, AgentRegistry, self.spawner, self.clock)
        self.clients = []
        self._tasks = tasks

    async def connect(self, *args, capabilities=CAPABILITIES, env=None, umask=0o022, **extension):
        """Returns an initialized client. `extension` becomes `_meta.broker` of `initialize`."""
        client = FakeClient(self.project)
        previous_umask = os.umask(umask)
        hello_line = hello.encode(client.cwd, list(args), self.env | (env or {}))
        os.umask(previous_umask)
        self._tasks.start_soon(serve_client, self.broker, client.stream, ClientContext(hello_line))
        self.clients.append(client)
        params = {"protocolVersion": 1, "clientCapabilities": capabilities}
        await client.request("initialize", {**params, "_meta": {"broker": extension}})
        return client

    async def start_session(self, *args, **kwargs):
        """Returns a new client and the id of its new session."""
        client = await self.connect(*args, **kwargs)
        return client, await client.new_session()

    async def attach_client(self, session_id, *args, **kwargs):
        client = await self.connect(*args, **kwargs)
        await client.open_session(session_id)
        return client

    async def start_turn(self, client, session_id, text="hold", **extension):
        """Returns the prompt's response, and the turn that is running in the agent."""
        response = client.prompt(session_id, text, **extension)
        return response, await self.spawner.wait_for_turn(text)

    async def read_stored_turns(self, session_id):
        reader = await self.connect()
        await reader.request("_broker/history", {"sessionId": session_id})
        return reader.get_turns(session_id)

    async def assert_no_leaks(self):
        """Disconnects all clients. No session, lease, lock or process may remain."""
        for client in self.clients:
            client.disconnect()
        await poll_until(lambda: not (self.broker.clients or self.broker.manager.sessions))
        pool = self.broker.services.pool
        await poll_until(lambda: not any(item["sessions"] for item in pool.describe_processes()))
        await self.store.flush()
        assert await self.store.locks.list() == []
        assert self.spawner.protocol_errors == []
        for client in self.clients:
            assert set(client.response_counts.values()) <= {1}

    async def stop(self):
        """Stops the agents first, because a wait for one has no timeout on the fake clock."""
        with anyio.fail_after(TIMEOUT_SECONDS):
            for session in self.broker.manager.sessions.values():
                session.close(BrokerError("The test has ended."))
            await self.broker.services.pool.stop_all()
            await self.broker.shut_down()
        assert self.spawner.list_running() == []


@asynccontextmanager
async def run_broker(home):
    """`home` is this process's home directory. See the fixture `isolated_home`."""
    for program in ("gemini", "other-agent"):  # They must exist, but are never run.
        write_file(home / "bin" / program, "#!/bin/sh\nexit 1\n").chmod(0o755)
    async with open_store(home / "sessions.db") as store, anyio.create_task_group() as tasks:
        harness = BrokerHarness(tasks, store, home)
        try:
            yield harness
        finally:
            try:
                await harness.stop()
            finally:
                tasks.cancel_scope.cancel()


async def start_broker(home):
    """Like `run_broker`, for a caller in several tasks. Returns the harness and a stop function."""
    started, finished = asyncio.Future(), asyncio.Event()

    async def run_until_finished():  # A task group must be entered and exited in one task.
        async with run_broker(home) as harness:
            started.set_result(harness)
            await finished.wait()

    async def stop_broker():
        finished.set()
        await task

    task = asyncio.create_task(run_until_finished())
    return await started, stop_broker
