"""Rejects requests that have a foreign Host or Origin, or lack the bearer token."""

import secrets

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.transport import build_json_response

MCP_PATH = "/mcp"


def get_bearer_token(connection: HTTPConnection) -> str:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class AuthMiddleware:
    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app = app
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error = self._check_request(HTTPConnection(scope))
        app = build_json_response(error.to_json(), error.status) if error else self._app
        await app(scope, receive, send)

    def _check_request(self, connection: HTTPConnection) -> ApiError | None:
        host, origin = connection.headers.get("host", "").lower(), connection.headers.get("origin")
        if host not in self._hosts or origin not in (None, f"http://{host}"):
            return ApiError(403, "foreign_origin", "Host and Origin must be the gateway's address.")
        has_token = secrets.compare_digest(get_bearer_token(connection).encode(), self._token)
        if (
            not has_token and connection.scope["path"] != MCP_PATH
        ):  # It has per-conversation tokens.
            message = "Pass the gateway's token, GEMINI_BROKER_GATEWAY_TOKEN, as the API key."
            return ApiError(401, "invalid_api_key", message)
        return None
