"""Formats the files of `_broker/changes` as a unified diff that `git apply` accepts."""

import os
import re

from acp_server.diff import Hunk, format_hunk
from acp_server.protocol.content import Json

_SPECIAL_CHARACTER = re.compile(r'[\x00-\x1f"\\]')


def format_unified_diff(files: list[Json], directory: str) -> str:
    """Omits what has been reverted. Paths are relative to `directory`. Reads the disk."""
    return "".join(_format_file(file, directory) for file in files if not file["isReverted"])


def _format_file(file: Json, directory: str) -> str:
    name = os.path.relpath(os.path.realpath(file["path"]), os.path.realpath(directory))
    old_name, new_name = _quote_path(f"a/{name}"), _quote_path(f"b/{name}")
    lines = [f"diff --git {old_name} {new_name}\n"]
    if file["status"] == "created":
        old_name = "/dev/null"
        lines.append("new file mode 100644\n")
    elif file["status"] == "deleted":
        new_name = "/dev/null"
        lines.append("deleted file mode 100644\n")
    if file["isBinary"]:
        lines.append(f"Binary files {old_name} and {new_name} differ\n")
    elif file["hunks"]:
        lines.append(f"--- {old_name}\n+++ {new_name}\n")
    elif file["status"] == "modified":
        return ""  # Only the mode has changed.
    lines += (
        format_hunk(Hunk(hunk["oldStart"], hunk["newStart"], hunk["lines"]))
        for hunk in file["hunks"]
        if not hunk["isReverted"]
    )
    return "".join(lines)


def _quote_path(path: str) -> str:
    escaped = _SPECIAL_CHARACTER.sub(lambda match: f"\\{ord(match[0]):03o}", path)
    return path if escaped == path else f'"{escaped}"'
