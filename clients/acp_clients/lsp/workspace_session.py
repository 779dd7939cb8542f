"""One workspace's session, and the turns that the editor's commands run in it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio
from lsprotocol import types

from acp_clients.lsp.documents import DocumentAccess
from acp_clients.lsp.window import Window
from acp_clients.sdk.async_client import AsyncClient, AsyncSession
from acp_clients.sdk.content import describe_stop_reason, format_diff, format_notice, get_tool_name
from acp_clients.sdk.messages import build_permission_response, index_config_options
from acp_clients.sdk.session import PromptTracker
from acp_server.jsonrpc.errors import MethodNotFoundError, RpcError
from acp_server.protocol.content import Json, get_chunk_text, select_permission_option
from acp_server.protocol.transcript import Transcript

_MAX_DIFF_LINES = 12
_MAX_MESSAGE_LENGTH = 300


class ActionTurn:
    """Collects the reply of one code action's turn, and reports its tool calls as progress."""

    def __init__(self, report_progress: Callable[[str], None]) -> None:
        self.tracker = PromptTracker()
        self.written_paths: list[str] = []
        self._report_progress = report_progress
        self._transcript = Transcript()
        self._progress_message = ""

    def handle_update(self, update: Json) -> None:
        if not self.tracker.track_update(update):
            return
        self._transcript.apply_update(update)
        if "toolCallId" in update and update.get("status") == "completed":
            contents = update.get("content") or []
            self.written_paths += [item["path"] for item in contents if item["type"] == "diff"]
        if "toolCallId" in update and (open_calls := self._transcript.get_open_tool_calls()):
            message = open_calls[-1].get("title") or get_tool_name(open_calls[-1])
            if message != self._progress_message:
                self._progress_message = message
                self._report_progress(message)

    def get_reply(self) -> str:
        messages = [
            "".join(block.get("text", "") for block in item["content"])
            for turn in self._transcript.turns
            for item in turn.get_items()
            if item.get("role") == "agent"
        ]
        return "\n\n".join(messages).strip()


class WorkspaceSession:
    def __init__(self, window: Window, documents: DocumentAccess, cwd: str) -> None:
        self._window = window
        self._documents = documents
        self._cwd = cwd
        self._client: AsyncClient | None = None
        self._session: AsyncSession | None = None
        self._options: dict[str, Json] = {}
        self._selected_model: str | None = None
        self._lock = anyio.Lock()
        self._turn: ActionTurn | None = None

    async def run_turn(self, client: AsyncClient, blocks: list[Json], turn: ActionTurn) -> None:
        """Sends the prompt `blocks`, then shows the reply or the last written file."""
        async with self._lock:
            session = await self._ensure_open(client)
            self._turn = turn
            try:
                result = await session.send_prompt(blocks, turn.tracker.prompt_id)
            finally:
                self._turn = None
        reply, written_paths = turn.get_reply(), turn.written_paths
        if stop_message := describe_stop_reason(result):
            self._window.show_message(stop_message, types.MessageType.Warning)
        if written_paths and len(reply) <= _MAX_MESSAGE_LENGTH:
            self._window.show_message(reply or "Done.")
            await self._window.show_file(Path(written_paths[-1]))
        elif reply:
            await self._window.show_answer(reply + "\n")

    async def choose_model(self, client: AsyncClient) -> None:
        async with self._lock:
            await self._ensure_open(client)
        if (option := self._options.get("model")) is None:
            raise RpcError("This agent has no `model` option.")
        choices = [choice["value"] for choice in option["options"]]
        message = f"The model is {option['currentValue']}."
        if selected := await self._window.request_choice(message, choices):
            self._selected_model = selected
            await self._apply_selected_model()

    async def reset(self) -> None:
        """Closes the session, so that the next turn creates a new one."""
        async with self._lock:
            client, session = self._client, self._session
            self._client = self._session = None
            if client and session and not client.closed.is_set():
                await client.close_session(session)

    def handle_update(self, update: Json) -> None:
        kind = update["sessionUpdate"]
        if kind == "config_option_update":
            self._options = index_config_options(update)
        elif kind == "notice":
            self._window.show_message(format_notice(update))
        elif self._turn:
            self._turn.handle_update(update)

    async def handle_request(self, method: str, params: Json) -> Any:
        if method == "session/request_permission":
            return await self._request_permission(params)
        if method == "fs/read_text_file":
            return {"content": self._documents.read_text(params["path"])}
        if method != "fs/write_text_file":
            raise MethodNotFoundError(method)
        await self._documents.write_text(params["path"], params["content"])
        return {}

    async def _ensure_open(self, client: AsyncClient) -> AsyncSession:
        """Creates the session on first use, and resumes it if `client` is a new connection."""
        if self._session is None or client is not self._client:
            session_id = self._session.id if self._session else None
            session = await client.open_session(
                "resume" if session_id else "new", self, self._cwd, session_id
            )
            self._client, self._session = client, session
            self._options = index_config_options(session.info)
            await self._apply_selected_model()
        return self._session

    async def _apply_selected_model(self) -> None:
        if self._session and self._selected_model:
            await self._session.set_config_option("model", self._selected_model)

    async def _request_permission(self, request: Json) -> Json:
        # In most editors, Enter selects the first choice.
        options = sorted(request["options"], key=lambda option: not option["kind"].endswith("once"))
        option_ids = {option["name"]: option["optionId"] for option in options}
        message = _format_permission_request(request["toolCall"])
        if (selected := await self._window.request_choice(message, list(option_ids))) in option_ids:
            return build_permission_response(option_ids[selected])
        return select_permission_option(request, "reject_once")


def _format_permission_request(call: Json) -> str:
    lines = [f"Gemini asks: {call.get('title')}"]
    for content in call.get("content") or []:
        if content["type"] == "diff":
            changes = [line for line in format_diff(content).splitlines()[2:] if line[:1] in "+-"]
            lines += changes[:_MAX_DIFF_LINES]
            if len(changes) > _MAX_DIFF_LINES:
                lines.append(f"… and {len(changes) - _MAX_DIFF_LINES} more lines")
        else:
            lines.append(get_chunk_text(content) or "")
    return "\n".join(lines)
