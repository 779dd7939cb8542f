"""Assembles the broker, and serves a listening socket or a single client."""

import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import anyio.to_thread
from anyio.abc import SocketStream

from acp_server import hello, logs, memory, platforms
from acp_server.agents.registry import AgentRegistry
from acp_server.client_context import ClientContext
from acp_server.clock import Clock
from acp_server.concurrency import start_supervised
from acp_server.processes.process import SystemProcess, spawn_system_process
from acp_server.processes.spawn import SpawnedProcess
from acp_server.server import listener
from acp_server.server.broker import Broker
from acp_server.server.client_connection import serve_client
from acp_server.storage.session_locks import get_default_store_path
from acp_server.storage.store import open_store

log = logging.getLogger(__name__)

_ACCEPT_RETRY_SECONDS = 0.1


async def serve_single_client(client: socket.socket, context: ClientContext) -> None:
    """Runs the broker for `--no-daemon`, until `client` disconnects."""
    async with _run_broker() as broker:

        async def serve_then_stop() -> None:
            try:
                await serve_client(broker, await SocketStream.from_socket(client), context)
            finally:
                broker.stop_requested.set()

        start_supervised(broker.services.tasks, serve_then_stop)
        await broker.stop_requested.wait()


async def serve_daemon(
    server_socket: socket.socket,
    first_client: socket.socket,
    first_context: ClientContext,
    early_process: SpawnedProcess | None,
) -> None:
    """Accepts clients until a stop. `early_process` is the agent prestarted for `first_client`."""
    memory.freeze_imported_objects()
    path = server_socket.getsockname()
    socket_status = os.stat(path)
    memory.use_single_arena()
    async with _run_broker() as broker:
        log.info("The daemon is listening on %s", path)
        tasks, settings = broker.services.tasks, first_context.settings
        if early_process:
            broker.services.pool.adopt(SystemProcess(early_process), settings)
        start_supervised(tasks, _serve_socket, broker, first_client, first_context)
        tasks.start_soon(_stop_on_signal, broker)
        async with anyio.create_task_group() as listener_tasks:
            listener_tasks.start_soon(_accept_clients, broker, server_socket)
            listener_tasks.start_soon(_stop_when_idle, broker, settings.daemon_idle_seconds)
            listener_tasks.start_soon(_trim_memory_when_quiet, broker)
            await broker.stop_requested.wait()
            listener_tasks.cancel_scope.cancel()
        # A client that connects from now on is not accepted, and starts the next daemon.
        if os.path.exists(path) and os.path.samestat(os.stat(path), socket_status):
            os.unlink(path)
        server_socket.close()
        log.info("The daemon is stopping")


@asynccontextmanager
async def _run_broker() -> AsyncIterator[Broker]:
    logs.configure_logging()
    async with open_store(get_default_store_path()) as store, anyio.create_task_group() as tasks:
        broker = Broker(tasks, store, AgentRegistry, spawn_system_process, Clock())
        try:
            yield broker
        finally:
            with anyio.CancelScope(shield=True):
                await broker.shut_down()
            tasks.cancel_scope.cancel()


async def _accept_clients(broker: Broker, server_socket: socket.socket) -> None:
    server_socket.setblocking(False)
    while True:
        await anyio.wait_readable(server_socket)
        try:
            client, _ = server_socket.accept()
        except OSError as error:
            log.warning("Accepting a client failed: %s", error)
            await anyio.sleep(_ACCEPT_RETRY_SECONDS)
        else:
            start_supervised(broker.services.tasks, _read_hello_and_serve, broker, client)


async def _read_hello_and_serve(broker: Broker, client: socket.socket) -> None:
    if context := await anyio.to_thread.run_sync(
        listener.read_hello, client, abandon_on_cancel=True
    ):
        await _serve_socket(broker, client, context)


async def _serve_socket(broker: Broker, client: socket.socket, context: ClientContext) -> None:
    with client:
        if not broker.stop_requested.is_set():
            try:
                client.sendall(hello.ACCEPTED)
            except ConnectionError:
                return
            await serve_client(broker, await SocketStream.from_socket(client), context)


async def _stop_when_idle(broker: Broker, idle_seconds: float) -> None:
    await broker.wait_until_idle(idle_seconds)
    broker.stop_requested.set()


async def _trim_memory_when_quiet(broker: Broker) -> None:
    while True:
        await broker.wait_until_quiet()
        memory.trim_memory()


async def _stop_on_signal(broker: Broker) -> None:
    with anyio.open_signal_receiver(*platforms.list_stop_signals()) as signals:
        async for _ in signals:
            broker.stop_requested.set()
