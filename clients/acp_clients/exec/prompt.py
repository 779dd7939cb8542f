"""Builds the prompt from the argument, files and stdin."""

import base64
import os
import select
import stat
import sys
lazy import mimetypes

from acp_server.jsonrpc.errors import InvalidParamsError
from acp_server.protocol.content import Json, build_text_block
lazy from acp_clients.exec.stream_input import parse_stream_json

MAX_INPUT_MB = 32
_STDIN_TIMEOUT_SECONDS = 3


def read_prompt(
    argument: str | None, file: str | None, image_paths: tuple[str, ...], input_format: str
) -> list[Json]:
    texts = [argument] if argument and argument != "-" else []
    image_blocks = [read_image_file(path) for path in image_paths]
    if file is None and (argument == "-" or _has_piped_input(is_required=not texts)):
        file = "-"
    if file is not None:
        name = "stdin" if file == "-" else file
        try:
            content = read_input(file).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InvalidParamsError(f"{name} is not UTF-8 text (at byte {error.start}).") from None
        if "\0" in content:
            raise InvalidParamsError(f"{name} is not UTF-8 text: it has a NUL byte.")
        if input_format == "text":
            texts.append(content)
        else:
            for message_text, message_images in parse_stream_json(content):
                texts.append(message_text)
                image_blocks += message_images
    text = "\n\n".join(text for text in texts if text.strip())
    if not text and not image_blocks:
        raise InvalidParamsError(
            "There is no prompt. Give one as an argument, on stdin or by --file."
        )
    return [build_text_block(text)] * bool(text) + image_blocks


def _has_piped_input(*, is_required: bool) -> bool:
    """Returns whether to read stdin. An optional pipe has a timeout: it may never be written."""
    if sys.stdin is None or sys.stdin.isatty():
        return False
    mode = os.fstat(0).st_mode
    if is_required or stat.S_ISREG(mode):
        return True
    if sys.platform == "win32" or not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        return False
    if select.select([0], [], [], _STDIN_TIMEOUT_SECONDS)[0]:
        return True
    print(
        "gemini-broker: no input on stdin; ignoring it. `--file -` waits for it.", file=sys.stderr
    )
    return False


def read_input(path: str) -> bytes:
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(MAX_INPUT_MB * 2**20 + 1)
    except OSError as error:
        raise InvalidParamsError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_INPUT_MB * 2**20:
        raise InvalidParamsError(f"{'stdin' if path == '-' else path} is over {MAX_INPUT_MB} MB.")
    return data


def read_image_file(path: str) -> Json:
    mime_type = mimetypes.guess_type(path)[0] or ""
    if not mime_type.startswith("image/"):
        raise InvalidParamsError(f"{path} does not have an image file extension.")
    return {
        "type": "image",
        "mimeType": mime_type,
        "data": base64.b64encode(read_input(path)).decode(),
    }
