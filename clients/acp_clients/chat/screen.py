"""Renders a session. Completed output scrolls above the prompt; pending output is redrawn."""

import os
import re
import sys
from collections.abc import Callable

from markdown_it import MarkdownIt
from rich.console import Console, RenderableType
from rich.markdown import Markdown
from rich.padding import Padding
from rich.text import Text

from acp_clients.display import sanitize_text
from acp_clients.sdk.content import (
    describe_stop_reason,
    describe_tool_failure,
    format_block,
    format_diff,
    format_notice,
    get_tool_name,
    get_tool_output,
)
from acp_server.protocol.content import (
    AGENT_CHUNK,
    THOUGHT_CHUNK,
    TOOL_CALL_KINDS,
    TURN_NOTIFICATION,
    USER_CHUNK,
    Json,
    get_chunk_text,
)
from acp_server.protocol.transcript import ToolCallSet, is_tool_call_open

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_MAX_LIVE_MARKDOWN_LENGTH = 4000
_MAX_OUTPUT_LINES = 5
_MAX_DIFF_LINES = 20
# The content of any other tool is shown as typed, because it may be a command or an argument.
_MARKDOWN_TOOLS = ("exit_plan_mode", "rewind")
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
_VERBS = {
    "read": "Read ",
    "edit": "Edit ",
    "search": "Search ",
    "execute": "Run ",
    "fetch": "Fetch ",
}


class Screen:
    def __init__(self, write: Callable[[str], object]) -> None:
        self.activity = ""
        self.last_reply = ""
        self._last_call: Json = {}
        self._write = write
        self._console = Console(file=sys.__stdout__, highlight=False, markup=False, emoji=False)
        self._reply = ""
        self._prompt: list[str] = []
        self._tool_calls = ToolCallSet()
        # The calls whose diff a permission request has already printed.
        self._previewed_call_ids: set[str] = set()
        self._pending_text_cache = self._status_cache = ("", "")

    def print_message(self, text: str, style: str = "dim") -> None:
        self._flush_text()
        self._print(Text(sanitize_text(text), style))

    def write_control(self, sequence: str) -> None:
        print(sequence, end="", file=sys.__stdout__, flush=True)

    def print_last_output(self) -> None:
        """Prints the latest tool call without truncation."""
        if self._last_call:
            self.print_message(_format_title(self._last_call), "bold")
            for content in self._last_call.get("content") or []:
                self._print_tool_content(content)

    def get_live_output(self) -> list[str]:
        """Returns the last lines of the running command's output."""
        call = self._last_call
        if self.activity and call.get("kind") == "execute" and is_tool_call_open(call):
            return [line[:200] for line in get_tool_output(call).splitlines()[-_MAX_OUTPUT_LINES:]]
        return []

    def handle_update(self, update: Json) -> None:
        kind = update["sessionUpdate"]
        if kind == USER_CHUNK:
            self.last_reply = ""
            self._prompt.append(format_block(update["content"]))
        elif kind == AGENT_CHUNK:
            text = format_block(update["content"])
            self._reply += text
            self.last_reply += text
        elif kind == THOUGHT_CHUNK:
            subject = re.search(r"\*\*(.+?)\*\*", get_chunk_text(update) or "")
            self.activity = subject[1] if subject else "Thinking"
        elif kind in TOOL_CALL_KINDS:
            self._apply_tool_update(update)
        elif kind == "notice":
            self.print_message(format_notice(update), "yellow")
        elif kind == "plan":
            status_marks = {"completed": "x", "in_progress": ">"}
            self.print_message(
                "\n".join(
                    f"[{status_marks.get(entry['status'], ' ')}] {entry['content']}"
                    for entry in update["entries"]
                )
            )
        elif kind == TURN_NOTIFICATION:
            self._flush_text()
            self._tool_calls, self._previewed_call_ids = ToolCallSet(), set()
            self.activity = "Working" if update["state"] == "started" else ""
            if stop_message := describe_stop_reason(update):
                self.print_message(stop_message, "red" if "error" in update else "dim")

    def print_permission_request(self, call: Json) -> None:
        """Prints `call` without truncation, so that the user sees everything being approved."""
        self.print_message(_format_title(call), "bold yellow")
        for content in call.get("content") or []:
            if get_tool_name(call) in _MARKDOWN_TOOLS:
                self._print(_parse_markdown(get_chunk_text(content) or ""), end="\n")
            else:
                self._print_tool_content(content)
        self._previewed_call_ids.add(call["toolCallId"])

    def flush_completed_blocks(self) -> None:
        """Prints the reply's Markdown blocks that further text cannot change."""
        self._flush_prompt()
        block_starts = [
            token.map[0] for token in _PARSER.parse(self._reply) if token.map and not token.level
        ]
        if len(block_starts) > 2:  # The last block may still merge with the previous one.
            *completed_lines, self._reply = re.split(
                r"\r\n?|\n", self._reply, maxsplit=block_starts[-2]
            )
            self._print(_parse_markdown("\n".join(completed_lines)), end="\n")

    def render_pending_text(self) -> str:
        """Returns the unprinted end of the reply that fits on screen, with ANSI colors."""
        if self._pending_text_cache[0] != self._reply:
            tail = self._reply[-_MAX_LIVE_MARKDOWN_LENGTH:]
            rendered = self._render(
                _parse_markdown(tail) if tail == self._reply else Text(sanitize_text(tail))
            )
            lines = rendered.splitlines(keepends=True)[-max(self._console.height - 6, 1) :]
            self._pending_text_cache = (self._reply, "".join(lines) if tail else "")
        return self._pending_text_cache[1]

    def render_status(self, text: str) -> str:
        if self._status_cache[0] != text:
            self._status_cache = (
                text,
                self._render(Text(sanitize_text(text), "yellow")) if text else "",
            )
        return self._status_cache[1]

    def _apply_tool_update(self, update: Json) -> None:
        """Shows an open call as the activity, and prints the call once when it finishes."""
        previous = self._tool_calls.get_call(update["toolCallId"])
        call = self._tool_calls.apply_update(update)
        if call is None or (previous and not is_tool_call_open(previous)):
            return
        self._last_call = call
        if previous is None:
            self._flush_text()
        if is_tool_call_open(call):
            self.activity = _format_title(call)
        else:
            self.activity = "Working"
            self._print_tool_result(call)

    def _print_tool_result(self, call: Json) -> None:
        self._flush_text()
        marker = ("✓ ", "green") if call["status"] == "completed" else ("✗ ", "red")
        suffix = f" ({failure})" if (failure := describe_tool_failure(call)) else ""
        self._print(Text.assemble(marker, sanitize_text(_format_title(call)), (suffix, "red")))
        for content in () if get_tool_name(call) in _MARKDOWN_TOOLS else call.get("content", []):
            if content["type"] != "diff":
                # A command's summary and errors are at the end of its output.
                is_command = call.get("kind") == "execute"
                self._print_tool_content(content, _MAX_OUTPUT_LINES, show_tail=is_command)
            elif call["toolCallId"] not in self._previewed_call_ids:
                self._print_tool_content(content, _MAX_DIFF_LINES)
        self._write("\n")

    def _print_tool_content(
        self, content: Json, max_lines: int = sys.maxsize, *, show_tail: bool = False
    ) -> None:
        is_diff = content["type"] == "diff"
        text = format_diff(content) if is_diff else get_chunk_text(content) or ""
        lines = sanitize_text(text).splitlines()[2 if is_diff else 0 :]
        styled_lines = [
            Text(line, _DIFF_STYLES.get(line[:1], "") if is_diff else "dim")
            for line in (lines[-max_lines:] if show_tail else lines[:max_lines])
        ]
        if (omitted_count := len(lines) - max_lines) > 0:
            label = f"… {omitted_count} {'earlier' if show_tail else 'more'} lines"
            styled_lines.insert(0 if show_tail else max_lines, Text(label, "dim"))
        if styled_lines:
            self._print(Padding(Text("\n").join(styled_lines), (0, 0, 0, 2), expand=False))

    def _flush_prompt(self) -> None:
        if self._prompt:
            text, self._prompt = " ".join(self._prompt), []
            self._print(Text(sanitize_text(f"> {text}"), "bold cyan"), end="\n")

    def _flush_text(self) -> None:
        self._flush_prompt()
        text, self._reply = self._reply, ""
        if text.strip():
            self._print(_parse_markdown(text), end="\n")

    def _print(self, renderable: RenderableType, end: str = "") -> None:
        self._write(self._render(renderable) + end)

    def _render(self, renderable: RenderableType) -> str:
        with self._console.capture() as capture:
            self._console.print(renderable)
        return capture.get().lstrip("\n")


def _parse_markdown(text: str) -> Markdown:
    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    # rich's default parser drops text that looks like HTML.
    markdown.parsed = _PARSER.parse(sanitize_text(text))
    return markdown


def _format_title(call: Json) -> str:
    paths = [item["path"] for item in call.get("content") or [] if item["type"] == "diff"]
    subject = ", ".join(
        path.removeprefix(os.path.join(os.getcwd(), "")) for path in paths
    ) or call.get("title")
    return f"{_VERBS.get(call.get('kind', ''), '')}{subject}"
