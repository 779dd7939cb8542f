"""Errors that carry their JSON-RPC code."""

from typing import Any

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REQUEST_CANCELLED = -32800
AUTH_REQUIRED = -32000
NOT_FOUND = -32002


class RpcError(Exception):
    """A failure with a sentence for a person in `message`, and details in `data`."""

    def __init__(self, message: str, code: int = INTERNAL_ERROR, data: Any = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.data = data

    @staticmethod
    def from_wire(error: Any) -> RpcError:
        if not isinstance(error, dict):
            return RpcError(str(error))
        code = error.get("code")
        return RpcError(
            str(error.get("message", "Unknown error")),
            code if isinstance(code, int) else INTERNAL_ERROR,
            error.get("data"),
        )

    def to_wire(self) -> Any:
        error = {"code": self.code, "message": self.message}
        return error if self.data is None else {**error, "data": self.data}


class InvalidParamsError(RpcError):
    def __init__(self, message: str, data: Any = None) -> None:
        super().__init__(message, INVALID_PARAMS, data)


class MethodNotFoundError(RpcError):
    def __init__(self, method: str) -> None:
        super().__init__(f"Unknown method: {method[:200]}", METHOD_NOT_FOUND)


class ConnectionClosedError(RpcError):
    """The other side left before it answered."""
