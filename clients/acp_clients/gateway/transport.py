"""JSON over HTTP and server-sent events."""

from starlette.requests import Request
from starlette.responses import Response

from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.schemas import parse_object
from acp_server.jsonrpc.codec import decode, encode
from acp_server.protocol.content import Json

MAX_BODY_BYTES = 32 * 2**20


async def read_json(request: Request) -> Json:
    too_large = ApiError(413, "request_too_large", f"The limit is {MAX_BODY_BYTES // 2**20} MB.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for data in request.stream():
        body += data
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return decode_body(bytes(body))


def decode_body(body: bytes) -> Json:
    try:
        return parse_object(decode(body), dict)
    except ValueError as error:
        raise ApiError(400, "invalid_json", f"The request is not JSON: {error}") from None


def build_json_response(value: Json, status: int = 200) -> Response:
    return Response(encode(value), status, media_type="application/json")


def encode_server_event(value: Json) -> bytes:
    name = f"event: {value['type']}\n" if "type" in value else ""
    return b"%sdata: %s\n\n" % (name.encode(), encode(value))
