"""Installs and removes the Gemini extension through which terminal sessions write sidecars."""

import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from acp_server import __version__, paths
from acp_server.files import write_atomically
from acp_server.identity.homes import get_gemini_home
from acp_server.identity.sidecar import HOOK_NAME
from acp_server.jsonrpc.codec import encode_indented
from acp_server.jsonrpc.errors import RpcError
from acp_server.redaction import Redactor

_EVENTS = ("SessionStart", "BeforeAgent", "Notification", "AfterTool", "AfterAgent")
_TIMEOUT_MILLISECONDS = 3000
# Gemini waits only for the shell, which prints nothing and always exits 0.
_COMMAND = (
    "event=$(cat); "
    '(printf %s "$event" | nice PYTHON -P -m acp_server.gemini.hook "$PPID") >/dev/null 2>&1 & '
    "exit 0"
)


def install_extension(env: Mapping[str, str], gemini_command: list[str]) -> Path:
    """Gemini loads only an extension that it has installed itself, with an integrity record."""
    if sys.platform == "win32":
        raise RpcError("The hook needs a POSIX shell, so it cannot be installed on Windows.")
    source = Path(paths.make_data_directory("hook"))
    _write_source(source)
    directory = _get_extension_directory(env)
    with _remove_with_rollback(directory):  # Gemini refuses to replace an extension.
        _run_installer(env, gemini_command, source)
    return directory


@contextmanager
def _remove_with_rollback(directory: Path) -> Iterator[None]:
    """Removes `directory`, and restores it if the block raises."""
    with tempfile.TemporaryDirectory() as backup_root:
        backup = directory.move_into(backup_root) if directory.exists() else None
        try:
            yield
        except BaseException:
            shutil.rmtree(directory, ignore_errors=True)
            if backup:
                backup.move(directory)
            raise


def _run_installer(env: Mapping[str, str], gemini_command: list[str], source: Path) -> None:
    result = subprocess.run(
        [*gemini_command, "extensions", "install", source, "--consent"],
        cwd=source,
        # Trusts `source` for this command, without a rule in the user's trust file.
        env={**env, "GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode:
        cause = Redactor(env).redact_text(result.stderr.strip())
        raise RpcError(f"`gemini extensions install` failed: {cause}")


def _write_source(directory: Path) -> None:
    command = _COMMAND.replace("PYTHON", shlex.quote(sys.executable))
    hook = {
        "type": "command",
        "name": HOOK_NAME,
        "command": command,
        "timeout": _TIMEOUT_MILLISECONDS,
    }
    hooks = {"hooks": {event: [{"hooks": [hook]}] for event in _EVENTS}}
    write_atomically(directory / "hooks" / "hooks.json", encode_indented(hooks))
    manifest = {
        "name": HOOK_NAME,
        "version": __version__,
        "description": "Lists this session in gemini-broker ps",
    }
    write_atomically(directory / "gemini-extension.json", encode_indented(manifest))


def remove_extension(env: Mapping[str, str]) -> Path | None:
    directory = _get_extension_directory(env)
    if not directory.exists():
        return None
    shutil.rmtree(directory)
    return directory


def _get_extension_directory(env: Mapping[str, str]) -> Path:
    return Path(get_gemini_home(env), "extensions", HOOK_NAME)
