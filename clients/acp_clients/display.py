"""Terminal output helpers. Untrusted text is stripped of control sequences."""

import os
import re
import shutil
import sys
import time
import unicodedata
from collections.abc import Sequence
from typing import Any

from acp_server.jsonrpc.codec import encode_indented

# Matches CSI and OSC sequences, control characters except tab and newline, lone surrogates,
# and bidirectional overrides.
_UNSAFE_SEQUENCE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]"
)
_COLUMN_SEPARATOR = "  "
_MIN_COLUMN_WIDTH = 12


def sanitize_text(text: str) -> str:
    return _UNSAFE_SEQUENCE.sub("", text)


def print_json(value: Any) -> None:
    sys.stdout.write(encode_indented(value).decode())


def format_age(timestamp: float) -> str:
    seconds = max(time.time() - timestamp, 0)
    for unit, unit_seconds in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= unit_seconds:
            return f"{seconds // unit_seconds:.0f}{unit}"
    return f"{seconds:.0f}s"


def abbreviate_path(path: str) -> str:
    home = os.path.expanduser("~")
    return (
        "~" + path[len(home) :]
        if os.path.join(path, "").startswith(os.path.join(home, ""))
        else path
    )


def format_table(
    headers: Sequence[str], rows: Sequence[Sequence[object]], shrink: Sequence[str] = ()
) -> str:
    """Formats a table, truncating the `shrink` columns to the terminal's width.

    rich is not used, because importing it would double the run time of `ps`.
    """
    lines = [
        [" ".join(sanitize_text("-" if cell is None else str(cell)).split()) for cell in row]
        for row in [headers, *rows]
    ]
    widths = [max(map(_measure_width, column)) for column in zip(*lines, strict=True)]
    if sys.stdout.isatty():
        available_width = shutil.get_terminal_size().columns - len(_COLUMN_SEPARATOR) * (
            len(widths) - 1
        )
        shrinkable_indexes = [headers.index(name) for name in shrink]
        while shrinkable_indexes and sum(widths) > available_width:
            widest = max(shrinkable_indexes, key=widths.__getitem__)
            if widths[widest] <= _MIN_COLUMN_WIDTH:
                break
            widths[widest] -= 1
    truncate_start = [name == "FOLDER" for name in headers]
    return "\n".join(
        _COLUMN_SEPARATOR.join(map(_fit_cell, line, widths, truncate_start, strict=True)).rstrip()
        for line in lines
    )


def _measure_width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing_characters = (character for character in text if not unicodedata.combining(character))
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in spacing_characters
    )


def _fit_cell(text: str, width: int, truncate_start: bool) -> str:
    if _measure_width(text) > width:
        while _measure_width(text) > width - 1:
            text = text[1:] if truncate_start else text[:-1]
        text = f"…{text}" if truncate_start else f"{text}…"
    return text + " " * (width - _measure_width(text))
