"""The broker's errors. `jsonrpc.errors.to_rpc_error` gives each its JSON-RPC code."""

from typing import Any


class BrokerError(Exception):
    """An expected failure. `message` tells the user the cause, and `data` has details."""

    def __init__(self, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.message = message
        self.data = data


class InvalidInputError(BrokerError):
    pass


class NotFoundError(BrokerError):
    pass


class UnsupportedError(BrokerError):
    """The agent lacks the feature."""


class AuthRequiredError(BrokerError):
    pass


class RequestCancelledError(BrokerError):
    pass


class AgentProcessError(BrokerError):
    """The agent's process exited, did not start or timed out. It is not the agent's response."""


class SessionNotFoundError(NotFoundError):
    def __init__(self, session_id: str, reason: str = "there is no session with this id") -> None:
        label = session_id[:200] if session_id.isprintable() else ascii(session_id[:200])
        super().__init__(f"Session not found: {label} ({reason}).", {"sessionId": session_id})


class SessionInUseError(BrokerError):
    def __init__(self, pid: int, holder: str) -> None:
        message = f"This session is open in {holder} (pid {pid}). Close it there, or fork it."
        super().__init__(message, {"pid": pid, "canFork": True})


def to_broker_error(error: Exception) -> BrokerError:
    """Returns `error`, or a `BrokerError` that describes an unexpected exception."""
    if isinstance(error, BrokerError):
        return error
    return BrokerError(f"{type(error).__name__}: {error}")
