"""One `gemini -p` process."""

import base64
import os
import re
import shutil
import subprocess
import tempfile
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from acp_server.agents.gemini.chat_files import chat_paths
from acp_server.agents.gemini.chat_files.chat_log import build_chat_file, parse_chat_log
from acp_server.agents.gemini.headless.stream import StreamConverter
from acp_server.agents.gemini.launch import add_bridge_options
from acp_server.files import write_atomically
from acp_server.identity.homes import list_gemini_runtime_homes
from acp_server.jsonrpc.codec import encode_line
from acp_server.jsonrpc.errors import InvalidParamsError
from acp_server.protocol.content import Json

# Gemini silently truncates a longer prompt.
_MAX_PROMPT_MB = 8
_KILL_TIMEOUT_SECONDS = 3
_MAX_NOTIFICATION_BYTES = 8 * 2**20
# HTTP 400 and 413, modulo 256. The API would refuse that content in every later turn too.
_REJECTED_CONTENT_EXIT_CODES = (144, 157)


class HeadlessRun:
    def __init__(
        self, command: list[str], params: Json, history: bytes, notify: Callable[[str, Json], None]
    ) -> None:
        """`history` is the session's chat file. After the run, the attribute includes this turn."""
        self.history = history
        self._command = command
        self._session_id: str = params["sessionId"]
        self._blocks = params["prompt"]
        self._options = params["_meta"]["gemini"]
        self._notify = notify
        self._cwd = os.environ["PWD"]
        self._process: subprocess.Popen[bytes] | None = None
        self._is_cancelled = False

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._process and self._process.poll() is None:
            self._process.terminate()
            kill_timer = threading.Timer(_KILL_TIMEOUT_SECONDS, self._process.kill)
            kill_timer.daemon = True
            kill_timer.start()

    def run_to_completion(self) -> Json:
        """Returns the response to `session/prompt`."""
        converter = StreamConverter(self._cwd)
        restrictions = self._options["restrictions"]
        prompt = _encode_prompt(self._options.get("preamble", ""), self._blocks)
        command = [
            *self._command,
            "--output-format=stream-json",
            f"--approval-mode={restrictions['mode'].replace('autoEdit', 'auto_edit')}",
            self._prepare_chat_file(),
        ]
        env = add_bridge_options(os.environ, {"restrictions": restrictions})
        with tempfile.TemporaryDirectory() as directory:
            backup, stdin_path, stderr_path = (
                Path(directory, name) for name in ("bak", "in", "err")
            )
            stdin_path.write_bytes(prompt)
            # `--resume` deletes the session's directory, with its sidecar and plans.
            session_directory = self._list_projects()[0] / self._session_id
            _copy_directory(session_directory, backup)
            with stdin_path.open("rb") as stdin, stderr_path.open("wb") as stderr:
                process = self._process = subprocess.Popen(
                    command, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr, env=env
                )
            with process:
                if self._is_cancelled:
                    self.cancel()
                for line in process.stdout or ():
                    for update in converter.convert_line(line):
                        self._send("session/update", update=update)
                    if converter.has_started:
                        _move_directory(backup, session_directory)
            _move_directory(backup, session_directory)
            if process.returncode in _REJECTED_CONTENT_EXIT_CODES:
                self._delete_chat_files()
            self._send_new_history()
            if self._is_cancelled:
                return {"stopReason": "cancelled"}
            stderr_text = stderr_path.read_text(errors="replace")
            return converter.build_response(process.returncode, stderr_text)

    def _send(self, method: str, **params: object) -> None:
        self._notify(method, {"sessionId": self._session_id, **params})

    def _list_projects(self) -> list[Path]:
        """Only Gemini knows whether it will enter the Seatbelt sandbox, which has its own chats."""
        home, seatbelt_home = map(Path, list_gemini_runtime_homes(os.environ))
        homes = [home, seatbelt_home] if seatbelt_home.is_dir() else [home]
        return [chat_paths.get_project_directory(home, self._cwd) for home in homes]

    def _delete_chat_files(self) -> None:
        for path in chat_paths.read_chat_files(self._list_projects(), self._session_id):
            path.unlink()

    def _prepare_chat_file(self) -> str:
        """Writes the history and the prompt's media, and returns the flag that opens them."""
        self._delete_chat_files()
        content = self.history or build_chat_file(b"", self._session_id, self._cwd).encode()
        content += _encode_media_record(self._blocks)
        if not parse_chat_log(content).is_resumable:
            return f"--session-id={self._session_id}"
        for project in self._list_projects():
            path = project / "chats" / chat_paths.build_file_name(self._session_id)
            write_atomically(path, content, durable=False)
        return f"--resume={self._session_id}"

    def _send_new_history(self) -> None:
        chats = chat_paths.read_chat_files(self._list_projects(), self._session_id)
        contents = {path: path.read_bytes() for path, chat in chats.items() if chat.is_resumable}
        if not contents:
            return
        # Gemini has appended to one of the copies that `_prepare_chat_file` wrote.
        content = contents.pop(max(contents, key=lambda path: len(contents[path])))
        for unused_path in contents:
            unused_path.unlink()
        new_records, self.history = content.removeprefix(self.history), content
        for offset in range(0, len(new_records), _MAX_NOTIFICATION_BYTES):
            chunk = new_records[offset : offset + _MAX_NOTIFICATION_BYTES]
            self._send("_gemini/history", base64=base64.b64encode(chunk).decode())


def _copy_directory(source: Path, target: Path) -> None:
    with suppress(OSError):
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)


def _move_directory(source: Path, target: Path) -> None:
    if source.exists():
        _copy_directory(source, target)
        shutil.rmtree(source)


def _encode_prompt(preamble: str, blocks: list[Json]) -> bytes:
    """Returns the text for `gemini -p`, in which `@path` attaches a file."""
    segments = [preamble]
    for block in blocks:
        if block["type"] == "resource_link":
            path = _parse_link(block["uri"])
            segments.append(" @" + re.sub(r"([^\w./-])", r"\\\1", path) + " ")
        else:
            segments.append(block.get("resource", block).get("text", ""))
    text = "".join(segments).encode(errors="replace")
    if len(text) > _MAX_PROMPT_MB * 2**20:
        raise InvalidParamsError(f"Headless Gemini takes a prompt of at most {_MAX_PROMPT_MB} MB.")
    return text or b"See the attachment."


def _parse_link(uri: str) -> str:
    """Returns the path in a file URI, which some editors do not encode, or else `uri`."""
    literal_path = uri.removeprefix("file://")
    if literal_path != uri and not os.path.exists(literal_path):
        with suppress(ValueError):
            return Path.from_uri(uri).as_posix()
    return literal_path


def _encode_media_record(blocks: list[Json]) -> bytes:
    """Returns an unanswered message, which Gemini merges into the prompt. `@path` skips images."""
    sources = [block.get("resource", block) for block in blocks]
    parts = [
        {"inlineData": {"mimeType": source.get("mimeType"), "data": data}}
        for source in sources
        if (data := source.get("data") or source.get("blob"))
    ]
    return (
        encode_line({"id": str(uuid.uuid4()), "type": "user", "content": parts}) if parts else b""
    )
