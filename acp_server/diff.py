"""Differences between two sequences of lines or characters. No I/O."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

lazy from rapidfuzz.distance import Indel, Levenshtein

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
# `Indel` finds a minimal diff, but needs one bit of memory for each pair of items.
_MAX_INDEL_PAIRS = 20_000**2
_CONTEXT_LINE_COUNT = 3


class Change(NamedTuple):
    """Replaces the items from `start` up to `end` with `items`."""

    start: int
    end: int
    items: tuple[str, ...]


class Hunk(NamedTuple):
    # The number of its first line in each text, counted from 1.
    old_start: int
    new_start: int
    # Each has a prefix of " ", "-" or "+".
    lines: list[str]


def split_lines(text: str) -> list[str]:
    """Splits only after LF, unlike `str.splitlines`."""
    return _LINE.findall(text)


def compute_changes(old: Sequence[str], new: Sequence[str]) -> list[Change]:
    """Returns the changes that turn `old` into `new`, in order. No two are adjacent."""
    ids: dict[str, int] = {}
    old_ids, new_ids = ([ids.setdefault(item, len(ids)) for item in side] for side in (old, new))
    if len(old) * len(new) <= _MAX_INDEL_PAIRS:
        opcodes = Indel.opcodes(old_ids, new_ids)
    else:
        opcodes = Levenshtein.opcodes(old_ids, new_ids, score_hint=1)
    runs = (
        list(run)
        for is_equal, run in groupby(opcodes, lambda opcode: opcode.tag == "equal")
        if not is_equal
    )
    return [
        Change(run[0].src_start, run[-1].src_end, tuple(new[run[0].dest_start : run[-1].dest_end]))
        for run in runs
    ]


def apply_changes(old: Sequence[str], changes: Iterable[Change]) -> list[str]:
    """`changes` must be in order and must not overlap."""
    result: list[str] = []
    position = 0
    for change in changes:
        result += old[position : change.start]
        result += change.items
        position = change.end
    return [*result, *old[position:]]


def compute_hunks(old: list[str], new: list[str]) -> Iterator[tuple[Hunk, list[Change]]]:
    """Yields each hunk, with the changes to the lines of `new` that undo it."""
    groups: list[list[Change]] = []
    for change in compute_changes(new, old):
        if not groups or change.start - groups[-1][-1].end > 2 * _CONTEXT_LINE_COUNT:
            groups.append([])
        groups[-1].append(change)
    old_offset = 0
    for group in groups:
        position = max(group[0].start - _CONTEXT_LINE_COUNT, 0)
        hunk = Hunk(position + old_offset + 1, position + 1, lines := [])
        for change in group:
            lines += [" " + line for line in new[position : change.start]]
            lines += ["-" + line for line in change.items]
            lines += ["+" + line for line in new[change.start : change.end]]
            position = change.end
            old_offset += len(change.items) - (change.end - change.start)
        lines += [" " + line for line in new[position : position + _CONTEXT_LINE_COUNT]]
        yield hunk, group


def format_hunks(old: str, new: str) -> str:
    """Returns a unified diff without its header."""
    hunks = compute_hunks(split_lines(old), split_lines(new))
    return "".join(format_hunk(hunk) for hunk, _ in hunks)


def format_hunk(hunk: Hunk) -> str:
    def format_range(start: int, other_prefix: str) -> str:
        line_count = sum(not line.startswith(other_prefix) for line in hunk.lines)
        return f"{start if line_count else start - 1},{line_count}"

    header = f"@@ -{format_range(hunk.old_start, '+')} +{format_range(hunk.new_start, '-')} @@\n"
    return header + "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in hunk.lines
    )
