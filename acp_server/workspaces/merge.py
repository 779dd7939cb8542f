"""The three-way merge. None stands for a file that does not exist. No I/O."""

from itertools import pairwise

from acp_server.diff import apply_changes, compute_changes
from acp_server.workspaces import encoding


class MergeConflictError(Exception):
    """The message says what has happened to the file since the merge base."""


def merge_text(base: str | None, current: str | None, requested: str) -> str:
    """Applies the changes from `base` to `requested` to `current`, ignoring line endings."""
    if base == current:
        return requested
    if current is None:
        raise MergeConflictError("it has been deleted")
    if base is None:
        if encoding.normalize_text(current) == encoding.normalize_text(requested):
            return requested
        raise MergeConflictError("it has been created with other content")
    # With LF as a separator, appending to a last line without LF does not change that line.
    base_lines, *sides = (
        encoding.normalize_text(text).split("\n") for text in (base, current, requested)
    )
    changes = sorted({*compute_changes(base_lines, side) for side in sides})
    for first, second in pairwise(changes):
        if second.start < first.end or first.start == second.end:
            raise MergeConflictError(f"line {second.start + 1} has been changed")
    return "\n".join(apply_changes(base_lines, changes))


def merge_bytes(base: bytes | None, current: bytes | None, requested: bytes | None) -> bytes | None:
    """Like `merge_text`. The result has the format of `current`, unless that equals `base`."""
    if current in (base, requested):
        return requested
    if base == requested:
        return current
    if current is None or base is None:
        raise MergeConflictError(f"it has been {'deleted' if current is None else 'created again'}")
    if any(encoding.is_binary(data or b"") for data in (base, current, requested)):
        raise MergeConflictError("it is binary and has been changed")
    raw = encoding.decode_text(current)
    merged = merge_text(encoding.decode_text(base), raw, encoding.decode_text(requested or b""))
    if requested is None and not merged.strip():
        return None
    return encoding.encode_text(encoding.replace_text(raw, merged), encoding.get_encoding(current))
