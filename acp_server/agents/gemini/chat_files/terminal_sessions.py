"""Finds the sessions and turns of `gemini` in a terminal, reading as few files as it can."""

import functools
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from acp_server.agents.gemini.chat_files import chat_paths, rewinds
from acp_server.agents.gemini.chat_files.chat_log import parse_chat_log
from acp_server.agents.gemini.chat_files.importer import find_new_turns, get_prompt_blocks
from acp_server.agents.interface import (
    ExternalChanges,
    ExternalEdits,
    ExternalSessions,
)
from acp_server.client_context import ClientContext
from acp_server.protocol.content import Json
from acp_server.storage.records import SessionOrigin, SessionRecord, derive_title

# An append does not change the directory's time, so a file this recent is checked on every call.
_RECENT_FILE_SECONDS = 24 * 3600
# Two changes within one tick of the file system's clock leave the same time.
_CLOCK_TICK_NANOSECONDS = 50_000_000


@dataclass
class _FileState:
    modified_at: float = 0
    session_id: str | None = None


@dataclass
class _DirectoryState:
    modified_at_ns: int = 0
    file_names: set[str] = field(default_factory=set)
    # The files of sessions that are not stored in full.
    watched_files: dict[str, _FileState] = field(default_factory=dict)


class TerminalSessions(ExternalSessions):
    def __init__(self, agent_name: str) -> None:
        self._agent_name = agent_name
        self._directories: dict[Path, _DirectoryState] | None = None

    def find_changes(
        self, context: ClientContext, get_update_times: Callable[[], dict[str, float | None]]
    ) -> ExternalChanges:
        @functools.cache
        def index_by_short_id() -> dict[str, tuple[str, float | None]]:
            return {item[0][:8]: item for item in get_update_times().items()}

        projects = _list_projects(context)
        previous = self._directories
        has_removals = previous is None or previous.keys() != set(projects)
        self._directories = {
            path: (previous or {}).get(path, _DirectoryState()) for path in projects
        }
        changed_records = []
        for project, directory in self._directories.items():
            added_names, has_lost_file = _refresh_listing(project, directory)
            has_removals |= has_lost_file
            for name in added_names:
                session_id, updated_at = index_by_short_id().get(Path(name).stem[-8:], (None, 0))
                if updated_at is not None:
                    directory.watched_files[name] = _FileState(updated_at, session_id)
            min_time = 0 if added_names or has_lost_file else time.time() - _RECENT_FILE_SECONDS
            for name, file in directory.watched_files.items():
                if file.modified_at >= min_time and (
                    record := self._read_if_changed(project, name, file)
                ):
                    changed_records.append(record)
        if not has_removals:
            return ExternalChanges(changed_records, None)
        files = (*directory.watched_files.values() for directory in self._directories.values())
        return ExternalChanges(
            changed_records, {file.session_id for file in files if file.session_id}
        )

    def read_edits(self, context: ClientContext, session_id: str, history: bytes) -> ExternalEdits:
        stored = parse_chat_log(history)
        candidates = (
            ExternalEdits(rewinds.find_rewound_message(chat, stored), find_new_turns(chat, stored))
            for chat in chat_paths.read_chat_files(_list_projects(context), session_id).values()
            if "sessionId" in chat.header
        )
        return max(
            candidates,
            key=lambda edits: (len(edits.new_turns), bool(edits.rewound_message_id)),
            default=ExternalEdits(None, []),
        )

    def match_prompts(self, history: bytes, prompts: list[list[Json]]) -> list[str | None]:
        return rewinds.match_prompts(history, prompts)

    def build_history_cut(self, history: bytes, message_id: str) -> bytes:
        return rewinds.build_history_cut(history, message_id)

    def delete_files(self, context: ClientContext, session_id: str) -> None:
        for project in _list_projects(context):
            chat_paths.delete_session_files(project, session_id)

    def _read_if_changed(self, project: Path, name: str, file: _FileState) -> SessionRecord | None:
        path = f"{project}/chats/{name}"
        try:
            modified_at = os.stat(path).st_mtime
            if modified_at == file.modified_at:
                return None
            file.modified_at = modified_at
            chat = parse_chat_log(Path(path).read_bytes())
        except OSError:
            return None
        session_id, turns = chat.header.get("sessionId"), chat.list_turns()
        cwd = chat_paths.read_project_root(project)
        has_valid_id = isinstance(session_id, str) and is_valid_session_id(session_id)
        if (
            not (has_valid_id and turns and cwd and cwd.isprintable())
            or chat.header.get("kind") == "subagent"
        ):
            return None
        file.session_id = session_id
        first_prompt = "".join(block.get("text", "") for block in get_prompt_blocks(turns[0][0]))
        return SessionRecord(
            id=str(session_id),
            cwd=cwd,
            agent=self._agent_name,
            agent_session_id=str(session_id),
            origin=SessionOrigin.TERMINAL,
            created_at=modified_at,
            updated_at=modified_at,
            title=derive_title(str(chat.header.get("summary") or first_prompt)),
            turn_count=len(turns),
            is_external=True,
        )


def is_valid_session_id(session_id: str) -> bool:
    """An id from a chat file becomes part of a path."""
    return session_id.isascii() and session_id.replace("-", "").replace("_", "").isalnum()


def _list_projects(context: ClientContext) -> list[Path]:
    return chat_paths.list_all_project_directories(context.env)


def _refresh_listing(project: Path, directory: _DirectoryState) -> tuple[set[str], bool]:
    """Returns the new file names, and whether a watched file has been removed."""
    try:
        modified_at_ns = os.stat(project / "chats").st_mtime_ns
        is_stable = time.time_ns() - modified_at_ns > _CLOCK_TICK_NANOSECONDS
        if modified_at_ns == directory.modified_at_ns and is_stable:
            return set(), False
        names = {
            name for name in os.listdir(project / "chats") if name.endswith((".jsonl", ".json"))
        }
    except OSError:
        modified_at_ns, names = 0, set()
    added_names, lost_names = names - directory.file_names, directory.watched_files.keys() - names
    for name in lost_names:
        del directory.watched_files[name]
    directory.modified_at_ns, directory.file_names = modified_at_ns, names
    return added_names, bool(lost_names)
