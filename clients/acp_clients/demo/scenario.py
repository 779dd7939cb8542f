"""The demo: acts as an editor against `gemini-broker --acp` and prints each step."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.syntax import Syntax

from acp_clients.demo import scratch
from acp_clients.demo.model import ScriptedModel, build_chunk, build_text_reply, build_tool_reply
from acp_clients.display import sanitize_text
from acp_clients.sdk.client import Client
from acp_clients.sdk.content import format_diff
from acp_clients.sdk.history import list_sessions
from acp_server.protocol.content import (
    AGENT_CHUNK,
    USER_CHUNK,
    Json,
    build_text_block,
    get_chunk_text,
    select_permission_option,
)

_PROMPT = "Make greet.py greet someone by name."
_ORIGINAL_SOURCE = 'def greet():\n    return "Hello"\n'
_EDITED_SOURCE = 'def greet(name):\n    return f"Hello, {name}"\n'

_console = Console(highlight=False, markup=False)


def run_demo(gemini: str) -> None:
    _console.print("Gemini Broker demo", style="bold")
    _console.print("Gemini CLI is real. The model is scripted, so nothing leaves this machine.")
    with tempfile.TemporaryDirectory(prefix="gemini-demo-") as root, ScriptedModel() as model:
        project, env = scratch.create_environment(Path(root), model.url)
        env["GEMINI_BROKER_GEMINI"] = gemini
        file = project / "greet.py"
        file.write_text(_ORIGINAL_SOURCE)
        model.enqueue_replies(
            _stream_text(
                "I will give `greet` a parameter.",
                build_tool_reply("write_file", file_path=str(file), content=_EDITED_SOURCE),
            ),
            _stream_text("Done: `greet` now takes a name.", build_text_reply("")),
        )
        with _connect_editor(project, env) as client:
            session_id = _run_first_session(client, str(project))
        _print_heading("The file on disk")
        _console.print(Syntax(file.read_text().rstrip(), "python", background_color="default"))
        _print_heading("The editor quits. A new one finds the session and loads it")
        with _connect_editor(project, env) as client:
            for info in list_sessions(client, None):
                _console.print(f"{info['sessionId'][:8]}  {info['title']}", style="dim")
            client.open_session("load", str(project), session_id)
    _console.print("\n\nIn your editor, replace `gemini --acp` with `gemini-broker --acp`.")


def _run_first_session(client: Client, cwd: str) -> str:
    _print_heading("An editor opens a session")
    session = client.open_session("new", cwd)
    identity = session.info["_meta"]["broker"]["identity"]
    _console.print(
        f"{session.id} on Gemini CLI {identity['gemini_cli_version']}, pid {identity['pid']}"
    )
    model_ids = [model["modelId"] for model in session.info["models"]["availableModels"]]
    _print_heading(f"It picks one of {len(model_ids)} models")
    session.set_config_option("model", model_ids[1])
    _console.print(model_ids[1])
    _print_heading("It sends a prompt")
    session.send_prompt([build_text_block(_PROMPT)])
    _console.print()
    return session.id


@contextmanager
def _connect_editor(project: Path, env: dict[str, str]) -> Iterator[Client]:
    client_socket, proxy_socket = socket.socketpair()
    command = [sys.executable, "-P", "-m", "acp_clients", "--acp", "--no-daemon"]
    with subprocess.Popen(
        command, stdin=proxy_socket.fileno(), stdout=proxy_socket.fileno(), cwd=project, env=env
    ):
        proxy_socket.close()
        with Client(client_socket, "demo") as client:
            client.on_update, client.on_permission = _print_update, _approve_permission
            yield client


def _stream_text(text: str, final_chunks: list[Json]) -> Iterator[Json]:
    for word in text.split():
        yield build_chunk({"text": f"{word} "})
        time.sleep(0.04)
    yield from final_chunks


def _print_heading(title: str) -> None:
    _console.print(f"\n{title}", style="bold")


def _print_update(update: Json) -> None:
    kind, text = update["sessionUpdate"], sanitize_text(get_chunk_text(update) or "")
    if kind == USER_CHUNK:
        _console.print(f"> {text}", style="cyan")
    elif kind == AGENT_CHUNK:
        _console.print(text, end="")
    elif kind == "tool_call":
        _console.print(f"\n[{sanitize_text(update['title'])}]", style="yellow")


def _approve_permission(params: Json) -> Json:
    for diff in params["toolCall"]["content"]:
        diff_text = format_diff({**diff, "path": Path(diff["path"]).name})
        _console.print(Syntax(diff_text, "diff", background_color="default"))
    _console.print("Gemini asks for permission. The demo allows it once.", style="yellow")
    return select_permission_option(params, "allow_once")
