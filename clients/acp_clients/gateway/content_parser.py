"""Parses the content of a message or tool result into Gemini's parts. No I/O."""

import mimetypes
import re

from acp_clients.gateway import schemas
from acp_clients.gateway.errors import build_invalid_error, build_unsupported_error
from acp_clients.gateway.schemas import enumerate_paths, parse_object, unwrap_payload
from acp_server.protocol.content import Json

_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
_DATA_URL_HEADER = re.compile(r"data:([\w.+-]+/[\w.+-]+)(?:;[^;,]+)*;base64,")


def parse_content(content: str | list[Json] | None, path: str) -> list[Json]:
    if isinstance(content, str):
        return build_text_parts(content)
    return [*_parse_part(part, part_path) for part, part_path in enumerate_paths(content, path)]


def build_text_parts(text: str | None) -> list[Json]:
    """Returns no part for empty `text`, which Gemini's API rejects."""
    return [{"text": text}] if text else []


def _parse_part(part: Json, path: str) -> list[Json]:
    match parse_object(part, schemas.TypeTag, path).type:
        case "text" | "input_text" | "output_text":
            return build_text_parts(parse_object(part, schemas.TextPart, path).text)
        case "refusal":
            return build_text_parts(parse_object(part, schemas.RefusalPart, path).refusal)
        case "input_image" | "image_url":
            image = parse_object(part, schemas.ImagePart, path).image_url
            url = image.url if isinstance(image, schemas.ImageUrl) else image
            return [_parse_data_url(url or "", f"{path}.image_url")]
        case "input_file" | "file":
            return [_parse_file(*unwrap_payload(part, path))]
        case "input_audio":
            payload, payload_path = unwrap_payload(part, path)
            audio = parse_object(payload, schemas.AudioPart, payload_path)
            return [_build_media_part(f"audio/{audio.format}", audio.data, f"{payload_path}.data")]
        case part_type:
            raise build_unsupported_error(f"{path}.type", f"content of type {part_type!r}")


def _parse_file(payload: Json, path: str) -> Json:
    file = parse_object(payload, schemas.FilePart, path)
    data_path = f"{path}.file_data"
    if not file.file_data or file.file_data.startswith("data:"):
        return _parse_data_url(file.file_data or "", data_path)
    if not (mime_type := mimetypes.guess_file_type(file.filename or "")[0]):
        reason = "must have a known extension if file_data is not a data URL"
        raise build_invalid_error(f"{path}.filename", reason)
    return _build_media_part(mime_type, file.file_data, data_path)


def _parse_data_url(url: str, path: str) -> Json:
    if not (header := _DATA_URL_HEADER.match(url)):
        reason = "must be a base64 data URL; remote URLs and file IDs are not resolved"
        raise build_invalid_error(path, reason)
    return _build_media_part(header[1], url[header.end() :], path)


def _build_media_part(mime_type: str, data: str, path: str) -> Json:
    if not _BASE64.fullmatch(data):
        raise build_invalid_error(path, "must contain base64 data")
    return {"inlineData": {"mimeType": mime_type, "data": data}}
