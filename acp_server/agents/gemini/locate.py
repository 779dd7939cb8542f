"""Finds Gemini CLI, and the Node.js that runs it."""

import functools
import json
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from acp_server import paths, platforms
from acp_server.client_context import ClientContext
from acp_server.errors import BrokerError
from acp_server.platforms import find_executable

PACKAGE = "@google/gemini-cli"
TESTED_VERSION = "0.74.1"
MIN_VERSION = "0.72.0"
INSTALL_COMMAND = f"npm install -g {PACKAGE}@{TESTED_VERSION}"
MIN_NODE_VERSION = 26
NODE_HINT = f"Install Node.js {MIN_NODE_VERSION} or newer, and start the editor with it on PATH."
_VERSION_TIMEOUT_SECONDS = 10
# The script in a Windows shim of npm, pnpm or Yarn, relative to the shim's directory.
_SHIM_SCRIPT_PATTERN = re.compile(r'"%~?dp0%?\\([^"%]+\.m?js)"')


class SetupError(BrokerError):
    def __init__(self, message: str, missing: str) -> None:
        super().__init__(message, data={"missing": missing})


class Binary(NamedTuple):
    path: str
    # None if `path` is run directly: a wrapper script, or a single executable.
    node: str | None
    version: str | None

    @property
    def command(self) -> list[str]:
        return [self.node, self.path] if self.node else [self.path]

    @property
    def identity(self) -> str:
        """Changes when the program or its Node.js is replaced."""
        return repr((self, [_get_file_identity(path) for path in self.command]))

    @property
    def is_too_old(self) -> bool:
        return self.version is not None and is_too_old(self.version)


def parse_version(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def is_too_old(version: str) -> bool:
    return parse_version(version) < parse_version(MIN_VERSION)


def get_own_copy_directory() -> Path:
    return Path(paths.get_data_path("gemini", TESTED_VERSION))


def find_configured(context: ClientContext) -> Binary | None:
    """Returns the Gemini CLI that the setting `gemini` names, or else the one on PATH."""
    search_path = context.env.get("PATH", os.defpath)
    if configured := context.settings.gemini:
        name = os.path.expanduser(configured)
        path = os.path.join(context.cwd, name) if os.path.dirname(name) else name
        if executable := find_executable(path, search_path):
            return _inspect_executable(executable, search_path)
        message = f"The setting gemini is {configured!r}, which is not an executable file."
        raise SetupError(f"{message} Correct it, or remove it to use PATH.", "gemini")
    executable = paths.find_gemini_executable(search_path)
    return _inspect_executable(executable, search_path) if executable else None


def find_own_copy(context: ClientContext) -> Binary | None:
    """Returns the copy that the broker has installed."""
    executable = find_executable("gemini", str(get_own_copy_directory() / "node_modules" / ".bin"))
    return _inspect_executable(executable, context.env.get("PATH", "")) if executable else None


def get_node_version(node: str) -> str:
    """Returns what `node --version` prints, or an empty string if it fails."""
    return _run_node_version(node, _get_file_identity(node))


@functools.lru_cache
def _run_node_version(node: str, file_identity: object) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(
            [node, "--version"],
            stdin=subprocess.DEVNULL,
            text=True,
            timeout=_VERSION_TIMEOUT_SECONDS,
        ).strip()
    return ""


def _inspect_executable(executable: str, search_path: str) -> Binary:
    script = _resolve_script(Path(executable))
    version = _read_package_version(script)
    if script.suffix not in (".js", ".mjs"):
        return Binary(executable, None, version)
    return Binary(str(script), _find_node(search_path, os.path.dirname(executable)), version)


def _resolve_script(executable: Path) -> Path:
    """Returns the target of a symlink or of a Windows shim, so that cmd.exe is not involved."""
    if platforms.is_batch_file(str(executable)) and (
        match := _SHIM_SCRIPT_PATTERN.search(executable.read_text(errors="replace"))
    ):
        script = executable.parent / match[1].replace("\\", "/")
        if script.is_file():
            return script.resolve()
    return executable.resolve()


def _find_node(search_path: str, gemini_directory: str) -> str:
    """Returns the `node` on PATH, unless it is too old and there is another beside `gemini`."""
    on_path, adjacent = (find_executable("node", path) for path in (search_path, gemini_directory))
    if on_path and adjacent and not os.path.samefile(on_path, adjacent):
        is_old = parse_version(get_node_version(on_path)) < [MIN_NODE_VERSION]
        return adjacent if is_old else on_path
    if node := on_path or adjacent:
        return node
    raise SetupError(f"Gemini CLI needs Node.js, which is not on PATH. {NODE_HINT}", "node")


def _get_file_identity(path: str) -> tuple[int, int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _read_package_version(script: Path) -> str | None:
    for directory in script.parents[:3]:
        with suppress(OSError, ValueError, KeyError, TypeError):
            manifest = json.loads((directory / "package.json").read_bytes())
            if manifest["name"] == PACKAGE:
                return str(manifest["version"])
    return None
