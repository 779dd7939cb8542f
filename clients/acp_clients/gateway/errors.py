"""Errors in OpenAI's format."""

from acp_server.jsonrpc.errors import AUTH_REQUIRED, INVALID_PARAMS, RpcError
from acp_server.protocol.content import Json, get_nested

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# Gemini API statuses that are passed to the caller, with their OpenAI error codes.
_CODES = {
    400: "invalid_request",
    403: "permission_denied",
    404: "model_not_found",
    413: "request_too_large",
    429: "rate_limit_exceeded",
}


class ApiError(Exception):
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message
        self.param = param

    @staticmethod
    def from_broker(error: RpcError) -> ApiError:
        if error.code == AUTH_REQUIRED:
            return ApiError(401, "gemini_sign_in_needed", error.message)
        status = 400 if error.code == INVALID_PARAMS else get_nested(error.data, "httpStatus")
        if status in _CODES:
            return ApiError(status, _CODES[status], error.message)
        return ApiError(502, "server_error", error.message)

    def to_json(self) -> Json:
        default_type = "invalid_request_error" if self.status < 500 else "server_error"
        kind = _TYPES.get(self.status, default_type)
        return {
            "error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}
        }


def build_invalid_error(param: str, reason: str) -> ApiError:
    return ApiError(400, "invalid_value", f"{param} {reason}.", param)


def build_unsupported_error(param: str, feature: str | None = None) -> ApiError:
    message = f"Gemini CLI does not support {feature or param}."
    return ApiError(400, "unsupported_parameter", message, param)
