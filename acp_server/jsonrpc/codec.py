"""Encodes and decodes JSON.

msgspec rejects lone surrogates, which a JavaScript peer sends when it splits a string inside a
surrogate pair. Such messages fall back to the slower `json` module, which preserves them.
"""

from typing import Any, NoReturn
lazy import json

import msgspec.json

_ENCODER = msgspec.json.Encoder()


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def decode(data: bytes) -> Any:
    """Parses `data`. Raises `ValueError` unless it is UTF-8 JSON."""
    try:
        try:
            return msgspec.json.decode(data)
        except msgspec.DecodeError:
            return json.loads(data.decode("utf-8-sig"), parse_constant=_reject_constant)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def encode(value: Any) -> bytes:
    try:
        return _ENCODER.encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()


def encode_line(value: Any) -> bytes:
    """Appends the newline in place, because a copy of a large message would raise peak memory."""
    line = bytearray()
    try:
        _ENCODER.encode_into(value, line)
    except UnicodeEncodeError:
        line[:] = encode(value)
    line += b"\n"
    return line.take_bytes()


def encode_indented(value: Any) -> bytes:
    """Returns indented JSON with a trailing newline, for human-readable files and output."""
    return json.dumps(value, indent=2).encode() + b"\n"
