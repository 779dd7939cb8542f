"""The values that the store saves and returns."""

import re
import time
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, NamedTuple

from acp_server.protocol.content import Json

_DERIVED_TITLE_LENGTH = 80
_VERSION_SUFFIX = re.compile(r"(?<=\w)(?:@|==|-v?(?=\d+\.\d))\S+")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class SessionOrigin(StrEnum):
    EDITOR = auto()
    CHAT = auto()
    EXEC = auto()
    TERMINAL = auto()


@dataclass
class SessionRecord:
    id: str
    cwd: str
    agent: str
    agent_session_id: str = ""
    origin: SessionOrigin = SessionOrigin.EDITOR
    created_at: float = field(default_factory=time.time)
    updated_at: float = field(default_factory=time.time)
    title: str | None = None
    parent_id: str | None = None
    turn_count: int = 0
    # True if the record only points to a session in the agent's own files.
    is_external: bool = False
    config_options: list[Json] = field(default_factory=list)
    additional_directories: list[str] = field(default_factory=list)
    usage: Json = field(default_factory=dict)
    # The latest update of each kind that describes state, by `sessionUpdate`.
    state_updates: dict[str, Json] = field(default_factory=dict)
    driver_state: Json = field(default_factory=dict)
    # What the model is told with the next prompt.
    pending_notes: list[str] = field(default_factory=list)


class TurnState(StrEnum):
    RUNNING = auto()
    COMPLETED = auto()
    CANCELLED = auto()
    FAILED = auto()


@dataclass
class TurnRecord:
    id: str
    session_id: str
    index: int
    state: TurnState
    prompt_id: Any = None
    stop_reason: str | None = None
    error: Json | None = None
    usage: Json = field(default_factory=dict)
    options: Json = field(default_factory=dict)
    # The agent history position before the turn. None for a turn migrated from format 1.
    history_position: int | None = None
    started_at: float = field(default_factory=time.time)
    ended_at: float | None = None


class StoredEvent(NamedTuple):
    sequence: int
    # None for an update between turns.
    turn_index: int | None
    update: Json


class FileChange(NamedTuple):
    # None for a change that a revert made.
    turn_index: int | None
    # A real path.
    path: str
    # The content's blob digest and the mode bits. None if the file does not exist.
    before: tuple[str, int] | None
    after: tuple[str, int] | None
    revert_id: str | None
    # The outermost ancestor of `path` that was created for it.
    created_directory: str | None


class FileRead(NamedTuple):
    """Says what the model was shown of a file."""

    turn_index: int
    path: str
    # The blob digest of its text as UTF-8. None if the file does not exist.
    digest: str | None


class TrackingGap(NamedTuple):
    """Says that a turn may have changed files that the change log lacks."""

    turn_index: int
    message: str


def normalize_agent_name(name: str) -> str:
    """Removes the version from a name such as `npx agent@1.2`, so upgrades keep the history."""
    return _VERSION_SUFFIX.sub("", name)


def normalize_title(text: str) -> str:
    """Returns `text` on one line, without control characters or repeated whitespace."""
    return " ".join(_UNPRINTABLE.sub(" ", text).split())


def derive_title(prompt_text: str) -> str | None:
    """Returns the first line of `prompt_text`, truncated at a word boundary, or None if blank."""
    first_line = prompt_text.lstrip()[: 10 * _DERIVED_TITLE_LENGTH].partition("\n")[0]
    title = normalize_title(first_line)
    if len(title) > _DERIVED_TITLE_LENGTH:
        title = title[: _DERIVED_TITLE_LENGTH - 1].rsplit(" ", 1)[0] + "…"
    return title or None
