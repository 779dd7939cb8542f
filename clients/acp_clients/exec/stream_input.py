"""Parses `--input-format stream-json`. No I/O."""

import base64
from collections.abc import Iterator
from json import JSONDecodeError
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from acp_clients.validation import convert_json
from acp_server.jsonrpc.codec import decode
from acp_server.jsonrpc.errors import InvalidParamsError
from acp_server.protocol.content import Json


class _Header(Struct, rename="camel"):
    schema_version: Literal[2]
    type: Literal["prompt", "message"]


class _Image(Struct, rename="camel", forbid_unknown_fields=True):
    media_type: Annotated[str, Meta(pattern="^image/")]
    data: bytes


class _Prompt(_Header, forbid_unknown_fields=True):
    content: str


class _Message(_Prompt):
    role: Literal["user"]
    images: list[_Image] | None = None


def parse_stream_json(content: str) -> Iterator[tuple[str, list[Json]]]:
    """Yields the text and the ACP image blocks of each line. Raises `InvalidParams`."""
    for line_number, line in enumerate(content.split("\n"), 1):
        try:
            if line.strip():
                yield _parse_event(decode(line.encode()))
        except JSONDecodeError as error:
            raise InvalidParamsError(
                f"Input line {line_number} is not JSON: {error.msg}."
            ) from None
        except ValueError as error:
            raise InvalidParamsError(f"Input line {line_number}: {error}.") from None


def _parse_event(event: Any) -> tuple[str, list[Json]]:
    if convert_json(event, _Header).type == "prompt":
        return convert_json(event, _Prompt).content, []
    message = convert_json(event, _Message)
    return message.content, [
        {
            "type": "image",
            "mimeType": image.media_type,
            "data": base64.b64encode(image.data).decode(),
        }
        for image in message.images or []
    ]
