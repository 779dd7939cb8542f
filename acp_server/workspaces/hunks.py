"""Describes the hunks of one file's change, and removes one of them. No I/O."""

import hashlib
from bisect import bisect_right

from acp_server.diff import Change, Hunk, apply_changes, compute_changes, compute_hunks, split_lines
from acp_server.protocol.content import Json
from acp_server.workspaces import encoding


def remove_hunk(old: bytes, new: bytes, hunk_id: str) -> bytes | None:
    """Returns `new` without the changes of that hunk, or None if there is no such hunk."""
    new_lines = _decode_lines(new)
    for hunk, inverse in compute_hunks(_decode_lines(old), new_lines):
        if _compute_id(hunk) == hunk_id:
            raw = "".join(apply_changes(new_lines, inverse))
            return encoding.encode_text(raw, encoding.get_encoding(new))
    return None


def describe_hunks(old: bytes, new: bytes, latest: bytes) -> list[Json]:
    """`latest` is the content after the file's last revert, or `new`."""
    undone = [] if latest == new else compute_changes(_decode_lines(new), _decode_lines(latest))
    return [
        {
            "id": _compute_id(hunk),
            "oldStart": hunk.old_start,
            "newStart": hunk.new_start,
            "lines": [line[0] + encoding.to_visible_text(line[1:]) for line in hunk.lines],
            "isReverted": all(_is_included(change, undone) for change in inverse),
        }
        for hunk, inverse in compute_hunks(_decode_lines(old), _decode_lines(new))
    ]


def _is_included(change: Change, others: list[Change]) -> bool:
    """A change in `others` may also have what the user typed beside it."""
    index = bisect_right(others, change.start, key=lambda other: other.start)
    if index == 0:
        return False
    other = others[index - 1]
    return change.end <= other.end and "".join(change.items) in "".join(other.items)


def _compute_id(hunk: Hunk) -> str:
    return hashlib.sha256(ascii(hunk).encode()).hexdigest()[:16]


def _decode_lines(data: bytes) -> list[str]:
    return split_lines(encoding.decode_text(data))
