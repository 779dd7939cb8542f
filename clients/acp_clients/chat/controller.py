"""The state of one `chat` session, and the handling of input lines."""

import base64
import os
import re
from typing import Any

import anyio

from acp_clients.chat.attachments import build_prompt_blocks
from acp_clients.chat.changes import build_rewind_form, summarize_changes
from acp_clients.chat.screen import Screen
from acp_clients.chat.shell import ShellRunner
from acp_clients.chat.user_requests import UserRequests
from acp_clients.sdk.async_client import AsyncClient, AsyncSession
from acp_clients.sdk.messages import index_config_options
from acp_clients.sdk.session import OpenMode, generate_prompt_id
from acp_server.jsonrpc.errors import MethodNotFoundError, RpcError
from acp_server.protocol.content import (
    TURN_NOTIFICATION,
    Json,
)

_MAX_REPLAYED_TURNS = 20
_SLASH_COMMAND = re.compile(r"/[\w:-]+")
LOCAL_COMMANDS = {
    "copy": "Copy the last reply",
    "fork": "Continue in a copy of this session",
    "quit": "Exit",
    "rename": "Set the session's title",
    "resume": "List this directory's sessions, or switch to one",
    "steer": "Add text to the running turn",
}


class ChatController:
    # Set by `open_session`.
    session: AsyncSession
    _client: AsyncClient

    def __init__(self, screen: Screen) -> None:
        self.options: dict[str, Json] = {}
        self.commands: list[Json] = []
        self.requests = UserRequests(screen, lambda: self.changed.set())
        self.queued_prompts: list[str] = []
        self.usage: Json = {}
        # The sessions that `/resume` last listed.
        self.session_choices: list[Json] = []
        self.exit_requested = anyio.Event()
        self._unstarted_prompt_id: str | None = None
        self._own_turn_id: str | None = None
        self._is_sending = False
        self._unconfirmed_line: str | None = None
        self._shell = ShellRunner()
        self.changed = anyio.Event()
        self._screen = screen
        # Buffers the replay, of which only the end is printed. `None` once it has been printed.
        self._replayed_updates: list[Json] | None = []

    @property
    def is_busy(self) -> bool:
        return bool(self._screen.activity or self._is_sending or self._shell.is_running)

    def cancel_work(self) -> list[str]:
        """Cancels the `!command` or else the turn. Returns the prompts removed from the queue."""
        if self._shell.is_running:
            self._shell.cancel_command()
            return []
        self.session.cancel_turn()
        prompts, self.queued_prompts = self.queued_prompts, []
        return prompts

    async def cycle_mode(self) -> None:
        """Selects the next mode, except yolo, which needs an explicit `/mode yolo`."""
        if option := self.options.get("mode"):
            modes = [choice["value"] for choice in option["options"] if choice["value"] != "yolo"]
            index = modes.index(option["currentValue"]) if option["currentValue"] in modes else -1
            await self.submit_line(f"/mode {modes[(index + 1) % len(modes)]}")

    async def open_session(
        self,
        client: AsyncClient,
        mode: OpenMode,
        session_id: str | None,
        params: Json | None = None,
    ) -> None:
        self._client = client
        self.session = await client.open_session(mode, self, os.getcwd(), session_id, params)
        self.options = index_config_options(self.session.info)
        self._print_history()

    async def print_environment_owner(self) -> None:
        """Names the client whose environment applies, if another one has the session open."""
        for entry in (await self._client.request("_broker/live"))["sessions"]:
            if entry["session_id"] == self.session.id:
                others = [item for item in entry.get("clients", []) if item["pid"] != os.getpid()]
                if others:
                    self._screen.print_message(
                        f"Joined {others[0]['name']} (pid {others[0]['pid']}). While it is "
                        "attached, tools run with its environment, unless your sign-in or flags "
                        "differ.\n"
                    )

    def handle_update(self, update: Json) -> None:
        self.changed.set()
        kind = update["sessionUpdate"]
        if kind == "config_option_update":
            self.options = index_config_options(update)
        elif kind == "available_commands_update":
            self.commands = update["availableCommands"]
        elif kind == "usage_update":
            self.usage = update
        elif self._replayed_updates is not None:
            self._replayed_updates.append(update)
        else:
            if update.get("promptId", "") == self._unstarted_prompt_id:
                self._unstarted_prompt_id, self._own_turn_id = None, update.get("turnId")
            self._screen.handle_update(update)

    async def handle_request(self, method: str, params: Json) -> Any:
        self._print_history()
        if method == "elicitation/create" and params.get("mode") == "form":
            return await self.requests.request_form(params)
        if method == "session/request_permission":
            return await self.requests.request_permission(params)
        raise MethodNotFoundError(method)

    async def submit_line(self, line: str) -> None:
        """Handles `line` as a command, a permission response or a prompt."""
        command, _, argument = line.strip().partition(" ")
        unconfirmed_line, self._unconfirmed_line = self._unconfirmed_line, None
        try:
            if command.startswith("/") and command[1:] in self.options:
                if argument.strip():
                    await self.session.set_config_option(command[1:], argument.strip())
                else:
                    self._print_choices(self.options[command[1:]])
            elif command.startswith("/") and command[1:] in LOCAL_COMMANDS:
                await self._run_local_command(command[1:], argument.strip())
            elif self.requests.is_waiting:
                self.requests.submit_answer(line.strip())
            elif line.startswith("!"):
                self._screen.print_message(f"! {line[1:].strip()}", "bold cyan")
                self.changed.set()
                self._screen.print_message(
                    f"{await self._shell.run_command(line[1:].strip())}\n", ""
                )
            elif line.strip() == "/rewind":
                await self._choose_rewind()
            elif self._is_unknown_command(command) and line != unconfirmed_line:
                self._unconfirmed_line = line
                message = f"Unknown command {command}. Enter it again to send it as a prompt."
                self._screen.print_message(message, "yellow")
            elif line.strip():
                await self._enqueue_prompt(line)
        except RpcError as error:
            self._screen.print_message(error.message, "red")
        self.changed.set()

    async def _run_local_command(self, name: str, argument: str) -> None:
        if name in ("rename", "steer") and not argument:
            raise RpcError(f"/{name} needs text after it.")
        if name == "quit":
            self.exit_requested.set()
        elif name == "copy":
            self._screen.write_control(
                f"\x1b]52;c;{base64.b64encode(self._screen.last_reply.encode(errors='replace')).decode()}\a"
            )
            self._screen.print_message("Sent the last reply to the terminal's clipboard.")
        elif name == "steer":
            params: Json = {"sessionId": self.session.id, "prompt": build_prompt_blocks(argument)}
            await self._client.request("_session/steering", params)
        elif name == "rename":
            params = {"sessionId": self.session.id, "title": argument}
            await self._client.request("session/set_title", params)
            self._screen.print_message(f"Renamed to {argument}.")
        elif self.is_busy:
            raise RpcError(f"/{name} is unavailable during a turn.")
        elif name == "fork":
            await self._switch_session("fork", self.session.id)
        else:
            await self._resume_session(argument)

    async def _resume_session(self, argument: str) -> None:
        """Switches to the listed session with the number `argument`, or lists the matches."""
        if argument.isdecimal() and 0 < int(argument) <= len(self.session_choices):
            await self._switch_session("load", self.session_choices[int(argument) - 1]["sessionId"])
            self.session_choices = []
            return
        params = {"cwd": os.getcwd(), "_meta": {"broker": {"query": argument}}}
        sessions = (await self._client.request("session/list", params))["sessions"]
        self.session_choices = [info for info in sessions if info["sessionId"] != self.session.id]
        for number, info in enumerate(self.session_choices, 1):
            self._screen.print_message(
                f"{number:2} {info['sessionId'][:8]} {info.get('title', '')}"
            )
        self._screen.print_message(
            "Select one with /resume NUMBER." if self.session_choices else "No other session."
        )

    async def _switch_session(self, mode: OpenMode, session_id: str) -> None:
        previous = self.session
        self._replayed_updates, self.usage = [], {}
        try:
            await self.open_session(self._client, mode, session_id)
        finally:
            self._replayed_updates = None
        await self._client.close_session(previous)
        self._screen.print_message(f"Switched to session {self.session.id[:8]}.")

    async def _choose_rewind(self) -> None:
        form = await build_rewind_form(self._client, self.session.id)
        if turn_count := (await self.requests.request_form(form))["content"].get("turnCount"):
            await self._enqueue_prompt(f"/rewind {turn_count}")

    def _print_choices(self, option: Json) -> None:
        for choice in option["options"]:
            marker = "*" if choice["value"] == option["currentValue"] else " "
            self._screen.print_message(f"{marker} {choice['value']}")

    def _is_unknown_command(self, word: str) -> bool:
        names = {command["name"].partition(" ")[0] for command in self.commands}
        return bool(names and _SLASH_COMMAND.fullmatch(word)) and word[1:] not in names

    async def _enqueue_prompt(self, text: str) -> None:
        """The queue is local, because `session/cancel` discards the broker's."""
        self.queued_prompts.append(text)
        self.changed.set()
        if self._is_sending:
            return
        self._is_sending = True
        try:
            while self.queued_prompts:
                await self._send_prompt(self.queued_prompts.pop(0))
        finally:
            self._is_sending = False

    async def _send_prompt(self, text: str) -> None:
        self._unstarted_prompt_id, self._own_turn_id = generate_prompt_id(), None
        try:
            blocks = build_prompt_blocks(text)
            if not text.startswith("/"):
                blocks += self._shell.take_outputs()
            await self.session.send_prompt(blocks, self._unstarted_prompt_id)
        except RpcError as error:
            if self._unstarted_prompt_id:  # A started turn's end marker has the error.
                self._screen.print_message(error.message, "red")
        if self._own_turn_id and (
            summary := await summarize_changes(self._client, self.session.id, self._own_turn_id)
        ):
            self._screen.print_message(summary)

    def _print_history(self) -> None:
        updates, self._replayed_updates = self._replayed_updates or [], None
        turn_starts = [
            index
            for index, update in enumerate(updates)
            if update["sessionUpdate"] == TURN_NOTIFICATION and update["state"] == "started"
        ]
        if (hidden_count := len(turn_starts) - _MAX_REPLAYED_TURNS) > 0:
            self._screen.print_message(
                f"{hidden_count} earlier turns are in `gemini-broker sessions show`.\n"
            )
            updates = updates[turn_starts[hidden_count] :]
        for update in updates:
            self._screen.handle_update(update)
