"""The input prompt: key bindings, history, completion and toolbar."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import has_completions
from prompt_toolkit.formatted_text import ANSI, FormattedText, to_formatted_text
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.styles import Style

from acp_clients.chat.attachments import MENTION
from acp_clients.chat.controller import LOCAL_COMMANDS, ChatController
from acp_clients.chat.screen import Screen
from acp_clients.display import sanitize_text
from acp_server import paths

_STYLE = Style.from_dict({"bottom-toolbar": "noreverse ansibrightblack"})
_MAX_VISIBLE_PASTE_LINES = 5
_PASTE_PLACEHOLDER = re.compile(r"\[Paste \d+: \d+ lines\]")
_ESCAPE_TIMEOUT_SECONDS = 0.1


def create_prompt_session(controller: ChatController, screen: Screen) -> PromptSession[str]:
    def render_message() -> FormattedText:
        status = ""
        if controller.requests.forms:
            status = controller.requests.forms[0][0].format_question()
        elif controller.requests.permissions:
            options = controller.requests.permissions[0][0]["options"]
            status = (
                "   ".join(
                    f"[{number}] {option['name']}" for number, option in enumerate(options, 1)
                )
                + "\nOr type a reason to reject."
            )
        elif screen.activity:
            tail = (f"  {line}" for line in screen.get_live_output())
            status = "\n".join([f"{screen.activity.splitlines()[0][:200]}…", *tail])
        queue = (f"Queued: {' '.join(text.split())[:70]}" for text in controller.queued_prompts)
        status = "\n".join(filter(None, [status, *queue]))
        return _parse_ansi_prefix(screen.render_pending_text() + screen.render_status(status))

    def render_toolbar() -> str:
        labels = [str(option["currentValue"]) for option in controller.options.values()]
        labels.insert(0, "Esc cancels" if controller.is_busy else "Ctrl-D exits")
        if size := controller.usage.get("size"):
            labels.append(f"{controller.usage['used'] / size:.0%} of context")
        return sanitize_text(" · ".join(labels))

    prompt = PromptSession[str](
        render_message,
        bottom_toolbar=render_toolbar,
        history=FileHistory(os.path.join(paths.make_data_directory(), "chat-history")),
        completer=_InputCompleter(controller),
        key_bindings=_create_key_bindings(controller, screen),
        style=_STYLE,
        multiline=True,
        prompt_continuation="  ",
        reserve_space_for_menu=4,
        erase_when_done=True,  # The broker echoes a prompt when its turn begins.
    )
    # A detached pane does not report its cursor position; suppress the warning.
    prompt.app.renderer.cpr_not_supported_callback = None
    prompt.app.ttimeoutlen = prompt.app.timeoutlen = _ESCAPE_TIMEOUT_SECONDS
    return prompt


@functools.lru_cache(1)
def _parse_ansi_prefix(ansi_text: str) -> FormattedText:
    """Parses `ansi_text` into style runs, followed by the prompt symbol.

    Cached: prompt_toolkit calls it ten times per frame, and yields a fragment per character.
    """
    runs = itertools.groupby(to_formatted_text(ANSI(ansi_text)), key=lambda fragment: fragment[0])
    fragments = [(style, "".join(fragment[1] for fragment in run)) for style, run in runs]
    return FormattedText([*fragments, ("bold ansicyan", "> ")])


def _create_key_bindings(controller: ChatController, screen: Screen) -> KeyBindings:
    keys = KeyBindings()
    expand_pastes = _bind_long_input_keys(keys)

    @keys.add("enter")
    def submit_input(event: KeyPressEvent) -> None:
        expand_pastes(event)
        event.current_buffer.validate_and_handle()

    @keys.add("escape", "enter")
    @keys.add("c-j")
    def insert_newline(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    @keys.add("c-c")
    @keys.add("<sigint>")
    def cancel_or_clear(event: KeyPressEvent) -> None:
        if controller.is_busy:
            cancel_work(event)
        else:
            expand_pastes(event)
            event.current_buffer.reset(append_to_history=True)

    @keys.add("escape")
    def cancel_work(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state:
            buffer.cancel_completion()
        elif controller.is_busy:
            text = "\n".join(filter(None, [*controller.cancel_work(), buffer.text]))
            buffer.document = Document(text)

    @keys.add("s-tab", filter=~has_completions)
    async def cycle_mode(event: KeyPressEvent) -> None:
        await controller.cycle_mode()

    @keys.add("c-o")
    def expand_output(event: KeyPressEvent) -> None:
        screen.print_last_output()

    return keys


def _bind_long_input_keys(keys: KeyBindings) -> Callable[[KeyPressEvent], None]:
    """Binds paste and the external editor. Returns the function that expands collapsed pastes."""
    pastes: dict[str, str] = {}

    def expand_pastes(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        buffer.text = _PASTE_PLACEHOLDER.sub(
            lambda match: pastes.get(match[0], match[0]), buffer.text
        )

    @keys.add("<bracketed-paste>")
    def insert_paste(event: KeyPressEvent) -> None:
        text = event.data.replace("\r\n", "\n").replace("\r", "\n")
        if (line_count := len(text.splitlines())) > _MAX_VISIBLE_PASTE_LINES:
            placeholder = f"[Paste {len(pastes) + 1}: {line_count} lines]"
            pastes[placeholder], text = text, placeholder
        event.current_buffer.insert_text(text)

    @keys.add("c-g")
    def open_editor(event: KeyPressEvent) -> None:
        expand_pastes(event)
        event.current_buffer.open_in_editor()

    return expand_pastes


class _InputCompleter(Completer):
    def __init__(self, controller: ChatController) -> None:
        self._controller = controller

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        typed, options = document.text_before_cursor, self._controller.options
        for mention in MENTION.finditer(typed):
            if mention.end() == len(typed):
                path = Document(mention[1].replace("\\ ", " "))
                for match in PathCompleter(expanduser=True).get_completions(path, event):
                    suffix = match.text + "/" * match.display_text.endswith("/")
                    yield Completion(suffix.replace(" ", "\\ "), display=match.display)
        if not typed.startswith("/"):
            return
        candidates = {name: f"Choose the {name}" for name in options} | LOCAL_COMMANDS
        candidates |= {
            command["name"]: command["description"] for command in self._controller.commands
        }
        if (name := typed[1:].partition(" ")[0]) in options and " " in typed:
            candidates = {
                f"{name} {choice['value']}": choice["name"] for choice in options[name]["options"]
            }
        for text, description in candidates.items():
            if text.startswith(typed[1:]):
                yield Completion(
                    sanitize_text(f"/{text}"), -len(typed), display_meta=sanitize_text(description)
                )
