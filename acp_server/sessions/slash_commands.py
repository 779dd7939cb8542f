"""`/diff` and `/rewind`, which the broker serves itself. Their output is not stored."""

import os
import re
import uuid
from functools import partial

import anyio
from anyio.to_thread import run_sync

from acp_server.agents.interface import Agent
from acp_server.errors import BrokerError, InvalidInputError, to_broker_error
from acp_server.protocol.content import (
    AGENT_CHUNK,
    TURN_NOTIFICATION,
    Json,
    build_permission_option,
    build_text_chunk,
    build_text_content,
    format_count,
    get_nested,
    omit_none,
)
from acp_server.protocol.file_diffs import format_unified_diff
from acp_server.sessions import turn_events
from acp_server.sessions.commit_gate import CommitGate
from acp_server.sessions.permissions import PermissionRequests
from acp_server.sessions.turn_queue import Turn, TurnPhase
from acp_server.sessions.undo import Rewind, RewindScope, SessionUndo
from acp_server.storage.records import SessionRecord
from acp_server.workspaces.change_log import ChangeLog

_COMMAND = re.compile(r"/(diff|rewind)(?:\s+(.*))?", re.DOTALL)
_MAX_DIFF_LENGTH = 256 * 1024
_MAX_LISTED_PATHS = 50
_SCOPE_LABELS: dict[RewindScope, str] = {
    "both": "Rewind the conversation and the files",
    "conversation": "Rewind only the conversation",
    "files": "Revert only the files",
}


def match_command(prompt: list[Json]) -> re.Match[str] | None:
    """An editor may add context to the prompt, which is ignored."""
    text = next((block["text"] for block in prompt if block["type"] == "text"), "")
    return _COMMAND.fullmatch(text.strip()) if text.lstrip().startswith("/") else None


def add_commands(update: Json, agent: Agent) -> Json:
    """Returns the agent's `available_commands_update` with the broker's commands."""
    commands: list[Json] = [
        {"name": "diff", "description": "Show the session's file changes"},
        {
            "name": "rewind",
            "description": "Undo the last turns and their file changes"
            if agent.supports_rewind
            else "Revert the file changes of the last turns",
            "input": {"hint": "number of turns (default 1), or undo"},
        },
    ]
    names = [command["name"] for command in commands]
    others = [item for item in update["availableCommands"] if item["name"] not in names]
    return {**update, "availableCommands": [*others, *commands]}


class SlashCommand:
    """One command. It holds the position of a turn in the queue, so that no turn runs meanwhile."""

    def __init__(
        self,
        turn: Turn,
        record: SessionRecord,
        agent: Agent,
        change_log: ChangeLog,
        gate: CommitGate,
        permissions: PermissionRequests,
        undo: SessionUndo,
    ) -> None:
        self._turn = turn
        self._record = record
        self._agent = agent
        self._change_log = change_log
        self._gate = gate
        self._permissions = permissions
        self._undo = undo
        self._rewind = partial(undo.rewind, turn.sender.client)

    async def run(self, command: re.Match[str]) -> None:
        turn = self._turn
        self._show_start()
        try:
            serve = self._show_diff if command[1] == "diff" else self._confirm_and_rewind
            text = await serve(command[2] or "")
            self._send({**build_text_chunk(AGENT_CHUNK, text), "messageId": str(uuid.uuid4())})
            turn.end({"stopReason": "end_turn"})
        except Exception as error:
            turn.end(to_broker_error(error))
        self._send(turn_events.build_command_ended(turn.outcome))
        await self._gate.flush()

    async def _show_diff(self, argument: str) -> str:
        if argument:
            raise InvalidInputError("/diff takes no argument.")
        changes = await self._change_log.describe_changes(range(self._record.turn_count))
        diff = await run_sync(format_unified_diff, changes["files"], self._record.cwd)
        if len(diff) > _MAX_DIFF_LENGTH:
            diff = diff[:_MAX_DIFF_LENGTH]
            changes["warnings"].append("The diff is cut. `gemini-broker sessions diff` has all.")
        summary = _format_code(diff, "diff") if diff else "This session has no file changes."
        return _append_warnings(summary, changes["warnings"])

    async def _confirm_and_rewind(self, argument: str) -> str:
        if argument == "undo":
            return await self._undo_last_revert()
        if not re.fullmatch(r"([1-9][0-9]{0,8})?", argument):
            raise InvalidInputError(
                f"/rewind takes a number of turns or undo, not {argument[:200]!r}."
            )
        turn_count = int(argument or 1)
        has_cut = self._agent.supports_rewind
        index = self._record.turn_count - turn_count
        request = Rewind(index, "both" if has_cut else "files", is_dry_run=True)
        try:
            preview = await self._rewind(request)
        except BrokerError as error:
            if not (has_cut and get_nested(error.data, "paths")):
                raise
            preview = {"paths": [], "warnings": [error.message]}
        scopes: list[RewindScope] = [*_SCOPE_LABELS] if preview["paths"] else ["conversation"]
        if not has_cut:
            if not preview["paths"]:
                text = f"There is no file to revert, and {self._agent.title} cannot remove turns."
                return _append_warnings(text, preview["warnings"])
            scopes = ["files"]
        files = (
            self._format_paths("Files to revert:", preview["paths"]) or "No file will be changed."
        )
        call: Json = {
            "toolCallId": f"rewind-{uuid.uuid4()}",
            "name": "rewind",
            "title": f"Rewind {format_count(turn_count, 'turn')}",
            "kind": "other",
            "content": [build_text_content(_append_warnings(files, preview["warnings"]))],
        }
        self._send({"sessionUpdate": "tool_call", "status": "pending", **call})
        status = "failed"
        try:
            if (scope := await self._ask_scope(call, scopes)) is None:
                return "Nothing was changed."
            result = await self._rewind(Rewind(request.turn_index, scope))
            status = "completed"
        finally:
            self._send(turn_events.build_status_update(call["toolCallId"], status))
        if scope != "files" and self._turn.sender.client.context.has_capability(
            "_meta", "broker", "rewind"
        ):
            self._show_start()  # The client has dropped this command with the turns before it.
        summary = f"Removed {format_count(turn_count, 'turn')}." if result["turnCount"] else ""
        files = self._format_paths("Reverted (`/rewind undo` restores them):", result["paths"])
        return f"{summary}\n\n{files}".strip()

    async def _undo_last_revert(self) -> str:
        if (revert_id := await self._change_log.find_last_revert_id()) is None:
            raise InvalidInputError("This session has no revert to undo.")
        result = await self._undo.undo_revert(self._turn.sender.client, revert_id)
        return self._format_paths("Restored:", result["paths"]) or "Nothing was changed."

    async def _ask_scope(self, call: Json, scopes: list[RewindScope]) -> RewindScope | None:
        options = [
            *(build_permission_option(name, _SCOPE_LABELS[name], "allow_once") for name in scopes),
            build_permission_option("cancel", "Cancel", "reject_once"),
        ]
        await self._gate.flush()
        response = None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._cancel_when_stopping, tasks.cancel_scope)
            response = await self._permissions.ask_clients({"toolCall": call, "options": options})
            tasks.cancel_scope.cancel()
        option_id = get_nested(response, "outcome", "optionId")
        return next((scope for scope in scopes if scope == option_id), None)

    async def _cancel_when_stopping(self, scope: anyio.CancelScope) -> None:
        await self._turn.phase.wait_until_in(TurnPhase.STOPPING)
        scope.cancel()

    def _show_start(self) -> None:
        params = self._turn.params
        if self._turn.sender.client.context.has_capability("_meta", "broker", "turns"):
            prompt_id = omit_none(promptId=get_nested(params, "_meta", "broker", "promptId"))
            self._send({"sessionUpdate": TURN_NOTIFICATION, "state": "started", **prompt_id})
            for update in turn_events.build_user_message(params["prompt"]):
                self._send(update)

    def _format_paths(self, heading: str, paths: list[str]) -> str:
        prefix = os.path.join(self._turn.sender.params["cwd"], "")
        lines = [path.removeprefix(prefix) for path in paths[:_MAX_LISTED_PATHS]]
        if len(paths) > len(lines):
            lines.append(f"and {len(paths) - len(lines)} more")
        return f"{heading}\n\n{_format_code('\n'.join(lines))}" if paths else ""

    def _send(self, update: Json) -> None:
        sender = self._turn.sender
        self._gate.enqueue_line(sender, sender.encode_update(update))


def _format_code(text: str, language: str = "") -> str:
    """Returns a Markdown code block that `text` cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.removesuffix('\n')}\n{fence}"


def _append_warnings(text: str, warnings: list[str]) -> str:
    return f"{text}\n\n{_format_code('\n'.join(warnings))}" if warnings else text
