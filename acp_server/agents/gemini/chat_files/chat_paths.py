"""The paths of a project's chat files."""

import itertools
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from acp_server.agents.gemini.chat_files.chat_log import ChatLog, parse_chat_log
from acp_server.identity.homes import find_registered_project_directory, list_gemini_runtime_homes
from acp_server.platforms import normalize_project_path

PROJECT_ROOT_FILE = ".project_root"


def read_project_root(project_directory: Path) -> str | None:
    """Returns the workspace to which a directory under `~/.gemini/tmp` belongs."""
    try:
        content = (project_directory / PROJECT_ROOT_FILE).read_bytes()
    except OSError:
        return None
    return normalize_project_path(os.fsdecode(content).strip())


def get_project_directory(home: Path, cwd: str) -> Path:
    """Returns the directory of `cwd`. A new one gets the marker file by which Gemini finds it."""
    cwd = normalize_project_path(cwd)
    registered = find_registered_project_directory(str(home), cwd)
    if registered and read_project_root(Path(registered)) in (cwd, None):
        return Path(registered)
    for directory in list_project_directories(home):
        if read_project_root(directory) == cwd:
            return directory
    slug = re.sub("[^a-z0-9]+", "-", os.path.basename(cwd).lower()).strip("-") or "project"
    for number in itertools.count():
        name = f"{slug}-{number}" if number else slug
        owners = {read_project_root(home / parent / name) for parent in ("tmp", "history")}
        if owners <= {cwd, None}:
            break
    directory = home / "tmp" / name
    directory.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), (directory / PROJECT_ROOT_FILE).open("xb") as marker:
        marker.write(os.fsencode(cwd))
    return directory


def list_project_directories(home: Path) -> list[Path]:
    return list((home / "tmp").glob("*/"))


def list_all_project_directories(env: Mapping[str, str]) -> list[Path]:
    """Returns the project directories of Gemini both outside and inside the Seatbelt sandbox."""
    return [*list_project_directories(Path(home)) for home in list_gemini_runtime_homes(env)]


def read_chat_files(project_directories: list[Path], session_id: str) -> dict[Path, ChatLog]:
    """Returns the session's files, including any that has lost its header."""
    # A file's name has only the first eight characters of the id.
    suffixes = (f"-{session_id[:8]}.jsonl", f"-{session_id[:8]}.json")
    paths = []
    for directory in project_directories:
        with suppress(OSError):
            names = sorted(
                name for name in os.listdir(directory / "chats") if name.endswith(suffixes)
            )
            paths += [directory / "chats" / name for name in names]
    chats = {}
    for path in paths:
        with suppress(OSError):
            chat = parse_chat_log(path.read_bytes())
            if chat.header.get("sessionId", session_id) == session_id:
                chats[path] = chat
    return chats


def delete_session_files(project_directory: Path, session_id: str) -> None:
    for path in read_chat_files([project_directory], session_id):
        path.unlink(missing_ok=True)
    # The sidecar and plans, the subagents' chats, and long tool outputs.
    for name in (session_id, f"chats/{session_id}", f"tool-outputs/session-{session_id}"):
        shutil.rmtree(project_directory / name, ignore_errors=True)


def build_file_name(session_id: str) -> str:
    return f"session-{datetime.now(UTC):%Y-%m-%dT%H-%M}-{session_id[:8]}.jsonl"
