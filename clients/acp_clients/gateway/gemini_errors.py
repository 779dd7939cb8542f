"""Converts the errors of the broker and of Gemini's API to OpenAI's format."""

import re
from contextlib import suppress

from acp_clients.gateway.errors import ApiError
from acp_server.jsonrpc.codec import decode
from acp_server.jsonrpc.errors import AUTH_REQUIRED, METHOD_NOT_FOUND, RpcError
from acp_server.protocol.content import get_nested
from acp_server.redaction import Redactor

_SIGN_IN_HINT = (
    "The gateway needs GEMINI_API_KEY or Vertex AI's variables. It cannot use a Google login: "
    "Google's terms forbid other programs to use Gemini CLI's."
)
# Gemini's client discards the cause of a network failure.
_NETWORK_HINT = "Check the network connection, HTTPS_PROXY and NODE_EXTRA_CA_CERTS."
# Gemini API statuses that are passed to the caller, with their OpenAI error codes.
_CODES = {
    400: "invalid_request",
    401: "gemini_sign_in_needed",
    403: "permission_denied",
    404: "model_not_found",
    413: "request_too_large",
    429: "rate_limit_exceeded",
}


def convert_error(error: RpcError, redactor: Redactor) -> ApiError:
    message = redactor.redact_text(_unwrap_message(error.message))
    if error.code == AUTH_REQUIRED:
        return ApiError(401, _CODES[401], f"{message} {_SIGN_IN_HINT}")
    if error.code == METHOD_NOT_FOUND:
        message = "The gateway needs Gemini CLI, but the setting `agent` selects another agent."
    status = get_nested(error.data, "gemini", "httpStatus")
    if status == 400 and ("API_KEY_INVALID" in error.message or message.startswith("API key")):
        status = 401
    if status == 400 and re.search("token count.* exceeds", message):
        return ApiError(400, "context_length_exceeded", message)
    if status in _CODES:
        return ApiError(status, _CODES[status], message)
    if status is None and "fetch failed" in message:
        return ApiError(502, "server_error", f"Cannot connect to Gemini's API. {_NETWORK_HINT}")
    return ApiError(502, "server_error", f"The request to Gemini failed: {message}")


def _unwrap_message(message: str) -> str:
    """Returns the innermost `error.message`. Gemini's client nests JSON in strings in JSON."""
    with suppress(ValueError):
        body = decode(message[message.index("{") :].encode(errors="replace"))
        if isinstance(inner_message := get_nested(body, "error", "message"), str):
            return _unwrap_message(inner_message)
    return message
