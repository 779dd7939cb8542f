"""Converts between a file's bytes and text, keeping its encoding, BOM and line endings. No I/O.

Raw text has the BOM and the line endings of the file, and an undecodable byte as a lone surrogate.
"""

import codecs
import re
from contextlib import suppress

from acp_server.diff import Change, apply_changes, compute_changes, split_lines
from acp_server.errors import InvalidInputError

REPLACEMENT_CHARACTER = "\ufffd"

_BOM = "\ufeff"
# UTF-32 LE comes first, because its BOM starts with that of UTF-16 LE.
_ENCODING_BY_BOM = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_LEGACY_ENCODINGS = (
    *(f"cp{page}" for page in (1252, 1250, 1251, *range(1253, 1259), 874, 932, 949, 950, 437, 866)),
    *("gb18030", "euc-jp", "latin-1", "iso8859-2", "iso8859-15", "koi8-r", "mac-roman"),
)
_UNDECODABLE_BYTE = re.compile("[\udc80-\udcff]")


def get_encoding(data: bytes) -> str:
    """Returns the encoding that the BOM names, or UTF-8."""
    for bom, encoding in _ENCODING_BY_BOM.items():
        with suppress(UnicodeDecodeError):
            if data.startswith(bom) and data.decode(encoding):
                return encoding
    return "utf-8"


def find_editor_encoding(data: bytes, buffer: str) -> str | None:
    """Returns the encoding with which an editor has decoded `data`, which is not UTF-8."""
    characters = set(buffer)
    for encoding in _LEGACY_ENCODINGS:
        with suppress(UnicodeDecodeError):
            if all(item.isascii() for item in set(data.decode(encoding)) - characters):
                return encoding
    return None


def decode_text(data: bytes, encoding: str | None = None) -> str:
    return data.decode(encoding or get_encoding(data), "surrogateescape")


def encode_text(raw: str, encoding: str) -> bytes:
    try:
        return raw.encode(encoding, "surrogateescape")
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise InvalidInputError(f"its encoding, {encoding}, cannot hold {character!a}") from None


def is_binary(data: bytes) -> bool:
    return b"\0" in data and get_encoding(data) == "utf-8"


def has_undecodable_bytes(raw: str) -> bool:
    return not raw.isascii() and bool(_UNDECODABLE_BYTE.search(raw))


def decode_visible_text(data: bytes) -> str:
    return to_visible_text(decode_text(data))


def to_visible_text(raw: str) -> str:
    """Returns the text for an agent or a user: without BOM, and U+FFFD for an undecodable byte."""
    return _mask_bytes(raw.removeprefix(_BOM))


def normalize_text(raw: str) -> str:
    return raw.removeprefix(_BOM).replace("\r\n", "\n")


def replace_text(raw: str, text: str) -> str:
    """Returns `text` with the BOM, the line endings and the undecodable bytes of `raw`."""
    if not raw:
        return text
    bom = _BOM if raw.startswith(_BOM) else ""
    raw, text = raw.removeprefix(_BOM), normalize_text(text)
    if "\r\n" not in raw and not has_undecodable_bytes(raw):
        return bom + text
    line_ending = "\r\n" if raw.count("\r\n") * 2 > raw.count("\n") else "\n"
    lines = split_lines(raw)

    def restore_format(change: Change) -> Change:
        old, new = normalize_text("".join(lines[change.start : change.end])), "".join(change.items)
        if has_undecodable_bytes(old):
            new = "".join(apply_changes(old, compute_changes(_mask_bytes(old), new)))
        return change._replace(items=(new.replace("\n", line_ending),))

    # In a revert, `text` has the bytes themselves.
    comparable = raw if has_undecodable_bytes(text) else _mask_bytes(raw)
    changes = compute_changes(split_lines(normalize_text(comparable)), split_lines(text))
    return bom + "".join(apply_changes(lines, map(restore_format, changes)))


def require_known_characters(raw: str, new_raw: str) -> None:
    """In a file with an unknown encoding, no new character has known bytes unless it is ASCII."""
    if has_undecodable_bytes(raw):
        for character in sorted(set(new_raw) - set(raw)):
            if not character.isascii():
                raise InvalidInputError(
                    f"it is not UTF-8 and its encoding is unknown, so it cannot hold {character!a}"
                )


def _mask_bytes(raw: str) -> str:
    return raw if raw.isascii() else _UNDECODABLE_BYTE.sub(REPLACEMENT_CHARACTER, raw)
