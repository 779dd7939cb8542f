"""Converts the bridge's error metadata to an error message with a recovery hint."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from acp_server.errors import AgentProcessError, AuthRequiredError, BrokerError
from acp_server.jsonrpc.codec import decode
from acp_server.jsonrpc.errors import AUTH_REQUIRED, RpcError
from acp_server.protocol.content import Json, get_nested
from acp_server.redaction import Redactor

_AUTH_FAILED_EXIT_CODE = 41
_SIGN_IN_HINT = (
    "Set GEMINI_API_KEY (in the editor's environment, or in ~/.gemini/.env), "
    "or run `gemini-broker login` in a terminal."
)
_TOO_LARGE_HINT = "Attach less, or start a new session."
_HTTP_HINTS = {
    400: "Gemini's API rejected the request. Change the prompt or its attachments.",
    403: "Your account may not use this model or project. Check its permissions and billing.",
    404: "Gemini's API does not know this model. Choose another.",
    413: f"The request is too large. {_TOO_LARGE_HINT}",
    429: "You have reached a rate limit or quota. Wait a little, or choose another model.",
}
_SERVER_ERROR_HINT = "Gemini's API failed or could not be reached. Try again in a moment."
_MAX_DETAIL_LENGTH = 1000


class SignInRequiredError(AuthRequiredError):
    def __init__(self, cause: str, data: object = None) -> None:
        super().__init__(f"{cause} {_SIGN_IN_HINT}", data)


@contextmanager
def translate_errors(env: Mapping[str, str]) -> Iterator[None]:
    """Translates the error of a request to the bridge, and redacts the secrets in `env`."""
    try:
        yield
    except AgentProcessError as error:
        # Gemini signs in before it enters a sandbox, and exits if that fails.
        if get_nested(error.data, "exitStatus") == _AUTH_FAILED_EXIT_CODE:
            raise SignInRequiredError(error.data["stderr"]) from None
        raise
    except RpcError as error:
        raise translate_error(error, Redactor(env)) from None


def translate_error(error: RpcError, redactor: Redactor) -> BrokerError:
    message = redactor.redact_text(error.message)
    if error.code == AUTH_REQUIRED:
        return SignInRequiredError(unwrap_api_error(message)[0].rstrip(".") + ".")
    if (servers := get_nested(error.data, "silentMcpServers")) is not None:
        cause = f" An MCP server may be silent: {', '.join(servers)}." if servers else ""
        hint = "If it only needs longer, raise the setting start_timeout_seconds."
        return AgentProcessError(f"{message}{cause} {hint}", data=error.data)
    metadata = get_nested(error.data, "gemini") or {}
    if overflow := metadata.get("overflow"):
        return RpcError(
            f"The prompt is too large: it has about {overflow['estimatedRequestTokenCount']:,} "
            f"tokens, and the model's context window has room for "
            f"{max(overflow['remainingTokenCount'], 0):,}. {_TOO_LARGE_HINT}"
        )
    if network_error := metadata.get("networkError"):
        cause = redactor.redact_text(describe_network_error(network_error))
        return RpcError(cause, data={"details": network_error["code"], "retryable": True})
    if status := metadata.get("httpStatus"):
        return _translate_http_error(status, message)
    return RpcError(message, error.code, None if metadata else redactor.redact_json(error.data))


def describe_network_error(error: Json) -> str:
    code, detail = error["code"], error["message"]
    if re.search("CERT|SELF_SIGNED|UNABLE_TO_VERIFY", code):
        return (
            f"The TLS certificate of Gemini's API was not accepted ({detail}). Behind a proxy that "
            "inspects traffic, set NODE_EXTRA_CA_CERTS to the file with its certificate."
        )
    if error["isProxied"]:
        return f"The request through the proxy failed ({detail}). Check HTTPS_PROXY and NO_PROXY."
    if code in ("ENOTFOUND", "EAI_AGAIN"):
        return f"The DNS lookup for Gemini's API failed ({detail}). Check the network connection."
    return f"The connection to Gemini's API failed ({detail})."


def unwrap_api_error(message: str) -> tuple[str, Any]:
    """Returns the innermost message and error object. The API nests JSON in strings in JSON."""
    body = None
    with suppress(ValueError):
        while True:
            parsed = decode(message[message.index("{") : message.rindex("}") + 1].encode())
            inner_message = get_nested(parsed, "error", "message")
            if not isinstance(inner_message, str):
                break
            message, body = inner_message, parsed["error"]
    return " ".join(message.split())[:_MAX_DETAIL_LENGTH], body


def _translate_http_error(status: int, message: str) -> BrokerError:
    detail, body = unwrap_api_error(message)
    is_retryable = status == 429 or status >= 500
    data = {"httpStatus": status, "details": body or detail, "retryable": is_retryable}
    if status == 401 or "API_KEY_INVALID" in message or detail.startswith("API key"):
        return SignInRequiredError(
            f"Gemini's API did not accept your credentials ({detail}).", data
        )
    hint = _HTTP_HINTS.get(status, _SERVER_ERROR_HINT if status >= 500 else _HTTP_HINTS[400])
    if status == 400 and re.search("token count.* exceeds|payload size exceeds", detail):
        hint = _HTTP_HINTS[413]
    return RpcError(f"{hint} ({detail})", data=data)
