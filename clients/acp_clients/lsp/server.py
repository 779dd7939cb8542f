"""The language server's features and commands."""

import asyncio
import functools
import os
import sys
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from lsprotocol import types
from pygls import uris
from pygls.exceptions import JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer

from acp_clients.lsp import actions
from acp_clients.lsp.documents import DocumentAccess
from acp_clients.lsp.window import Window
from acp_clients.lsp.workspace_session import ActionTurn, WorkspaceSession
from acp_clients.sdk.async_client import AsyncClient, open_async_client
from acp_server import __version__
from acp_server.concurrency import Future
from acp_server.files import is_within
from acp_server.jsonrpc.errors import RpcError
from acp_server.protocol.content import Json

_ACTION_KINDS = [types.CodeActionKind.QuickFix, types.CodeActionKind.Refactor]
_CAPABILITIES = {"fs": {"readTextFile": True, "writeTextFile": True}}


class _Server(LanguageServer):
    def __init__(self, broker_args: list[str]) -> None:
        # Full sync: pygls splits lines as Python does, and would misapply incremental changes.
        super().__init__(
            "gemini-broker", __version__, text_document_sync_kind=types.TextDocumentSyncKind.Full
        )
        self.window = Window(self)
        self._broker_args = broker_args
        self._sessions: dict[str, WorkspaceSession] = {}
        self._latest_session: WorkspaceSession | None = None
        self._connection: Future[AsyncClient] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._turn_scopes: set[anyio.CancelScope] = set()

    def get_code_actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        uri, only = params.text_document.uri, params.context.only
        if not uri.startswith("file:"):
            return []
        line_index = params.range.start.line
        lines = self.workspace.get_text_document(uri).source.split("\n", line_index + 1)
        line = lines[line_index] if line_index < len(lines) else ""
        code_actions = actions.build_code_actions(
            uri, params.range, line.strip(), list(params.context.diagnostics)
        )
        if self._turn_scopes:
            cancel = types.Command("Gemini: Cancel", "gemini.cancel")
            code_actions.insert(0, types.CodeAction(cancel.title, _ACTION_KINDS[1], command=cancel))
        return [action for action in code_actions if not only or action.kind in only]

    def run_action(self, command: str, target: Json) -> None:
        if not ({"uri", "first", "last"} <= target.keys()):
            raise JsonRpcInvalidParams(f"{command} requires an argument with uri, first and last.")
        document = self.workspace.get_text_document(target["uri"])
        blocks = actions.build_prompt(command, target, document.path, document.source)
        session = self._get_session(document.path)

        async def run_cancellable_turn() -> None:
            scope = anyio.CancelScope()
            self._turn_scopes.add(scope)
            try:
                async with self.window.track_progress(scope.cancel) as report_progress:
                    with scope:
                        turn = ActionTurn(report_progress)
                        await session.run_turn(await self._get_client(), blocks, turn)
            finally:
                self._turn_scopes.remove(scope)

        self._start_task(run_cancellable_turn)

    def report_server_error(self, error: Exception, source: Any) -> None:
        """pygls reports a failed write with another write, which recurses once stdout is closed."""
        if not sys.stdout.closed and not isinstance(error, BrokenPipeError):
            super().report_server_error(error, source)

    def cancel_turns(self) -> None:
        for scope in self._turn_scopes:
            scope.cancel()

    def reset_sessions(self) -> None:
        self.cancel_turns()
        for session in self._sessions.values():
            self._start_task(session.reset)
        self.window.show_message("Gemini will start a new session.")

    def choose_model(self) -> None:
        async def choose_session_model() -> None:
            root = os.path.join(self.workspace.root_path or os.getcwd(), "")
            session = self._latest_session or self._get_session(root)
            await session.choose_model(await self._get_client())

        self._start_task(choose_session_model)

    def _get_session(self, path: str) -> WorkspaceSession:
        roots = [self.workspace.root_path, *map(uris.to_fs_path, self.workspace.folders)]
        containing_roots = [root for root in roots if root and is_within(path, root)]
        cwd = max(containing_roots, key=len, default=os.path.dirname(path))
        if cwd not in self._sessions:
            self._sessions[cwd] = WorkspaceSession(self.window, DocumentAccess(self), cwd)
        self._latest_session = self._sessions[cwd]
        return self._latest_session

    def _start_task(self, operation: Callable[[], Awaitable[None]]) -> None:
        """Runs `operation` in the background, because editors time out command requests."""

        async def run_and_report() -> None:
            try:
                await operation()
            except RpcError as error:
                self.window.show_message(error.message, types.MessageType.Error)

        task = asyncio.create_task(run_and_report())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _get_client(self) -> AsyncClient:
        if self._connection is None:
            self._connection = Future()
            self._start_task(functools.partial(self._maintain_connection, self._connection))
        return await self._connection.get_result()

    async def _maintain_connection(self, connection: Future[AsyncClient]) -> None:
        try:
            async with open_async_client(
                "lsp", ["--acp", *self._broker_args], _CAPABILITIES
            ) as client:
                connection.resolve(client)
                await client.closed.wait()
        except RpcError as error:
            connection.fail(error)
        finally:
            self._connection = None


def create_server(broker_args: list[str]) -> LanguageServer:
    server = _Server(broker_args)

    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(_ACTION_KINDS))
    def get_code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        return server.get_code_actions(params)

    def register_command(name: str, handler: Callable[[Json], None]) -> None:
        @server.command(name)
        def execute_command(*arguments: Any) -> None:
            handler(arguments[0] if arguments and isinstance(arguments[0], dict) else {})

    for name in actions.PROMPTS:
        register_command(name, functools.partial(server.run_action, name))
    register_command("gemini.cancel", lambda _: server.cancel_turns())
    register_command("gemini.newSession", lambda _: server.reset_sessions())
    register_command("gemini.chooseModel", lambda _: server.choose_model())
    return server
