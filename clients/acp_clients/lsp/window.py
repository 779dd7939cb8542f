"""LSP window features: messages, choices, progress and documents."""

import tempfile
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from acp_clients.display import sanitize_text

_CHOICE_TIMEOUT_SECONDS = 300


class Window:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._answer_directory = tempfile.TemporaryDirectory(prefix="gemini-answers-")

    def show_message(self, text: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self._server.window_show_message(types.ShowMessageParams(kind, _sanitize_message(text)))

    async def request_choice(self, text: str, choices: list[str]) -> str | None:
        actions = [types.MessageActionItem(choice) for choice in choices]
        request = types.ShowMessageRequestParams(
            types.MessageType.Info, _sanitize_message(text), actions
        )
        with anyio.move_on_after(_CHOICE_TIMEOUT_SECONDS), suppress(JsonRpcException):
            selected = await self._server.window_show_message_request_async(request)
            return selected.title if selected else None
        return None

    async def show_answer(self, markdown: str) -> None:
        path = Path(self._answer_directory.name, f"gemini-{uuid.uuid4().hex[:6]}.md")
        path.write_text(markdown, "utf-8", errors="replace")
        if not await self.show_file(path):
            self.show_message(markdown)

    async def show_file(self, path: Path) -> bool:
        window = self._server.client_capabilities.window
        if window and window.show_document and window.show_document.support:
            with suppress(JsonRpcException):
                params = types.ShowDocumentParams(path.as_uri(), take_focus=True)
                return (await self._server.window_show_document_async(params)).success
        return False

    @asynccontextmanager
    async def track_progress(
        self, cancel: Callable[[], None]
    ) -> AsyncIterator[Callable[[str], None]]:
        window, progress = self._server.client_capabilities.window, self._server.work_done_progress
        if not (window and window.work_done_progress):
            yield lambda message: None
            return
        token = str(uuid.uuid4())
        await progress.create_async(token)
        progress.tokens[token].add_done_callback(lambda future: cancel())
        progress.begin(token, types.WorkDoneProgressBegin("Gemini", cancellable=True))
        try:
            yield lambda message: progress.report(
                token,
                types.WorkDoneProgressReport(cancellable=True, message=_sanitize_message(message)),
            )
        finally:
            progress.end(token, types.WorkDoneProgressEnd())
            del progress.tokens[token]


def _sanitize_message(text: str) -> str:
    """Removes control sequences and breaks Markdown links, which some editors run as commands."""
    return sanitize_text(text).replace("](", "] (")
