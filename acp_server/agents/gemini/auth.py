"""`authenticate`, `auth/status` and `logout`.

Gemini's own `authenticate` deletes saved credentials and rewrites settings, so it is never called.
A client's choice only changes the environment of that client's processes.
"""

import copy
import sys

from acp_server.agents.gemini.api_errors import SignInRequiredError
from acp_server.agents.gemini.launcher import Launcher
from acp_server.agents.gemini.sandbox import disable_sandbox
from acp_server.client_context import ClientContext, SignIn
from acp_server.errors import AuthRequiredError, BrokerError, InvalidInputError
from acp_server.protocol.content import Json, get_nested, omit_none

_GOOGLE_LOGIN = "oauth-personal"
_API_KEY = "gemini-api-key"
_VERTEX = "vertex-ai"
_GATEWAY = "gateway"
_TERMINAL = "terminal"
_METHODS: list[Json] = [
    {
        "id": _GOOGLE_LOGIN,
        "name": "Google login",
        "description": "Use the login saved by Gemini CLI",
    },
    {
        "id": _API_KEY,
        "name": "Gemini API key",
        "description": "Use GEMINI_API_KEY, or a key from the editor",
        "_meta": {"api-key": {"provider": "google"}},
    },
    {"id": _VERTEX, "name": "Vertex AI", "description": "Use a Google Cloud project or its key"},
    {
        "id": _GATEWAY,
        "name": "API gateway",
        "description": "Use a gateway that speaks Gemini's API",
        "_meta": {"gateway": {"protocol": "google", "restartRequired": "false"}},
    },
]
_TERMINAL_METHOD = {
    "id": _TERMINAL,
    "name": "Sign in with Gemini CLI",
    "description": "Opens Gemini CLI in a terminal. Quit it once you are signed in.",
}
_LOGIN_ARGS = ["-P", "-m", "acp_clients", "login"]
_METHOD_NAMES = {method["id"]: method["name"] for method in _METHODS}


def list_auth_methods(context: ClientContext) -> list[Json]:
    if get_nested(context.capabilities, "auth", "terminal") is True:
        return [{**_TERMINAL_METHOD, "type": "terminal", "args": ["--login"]}, *_METHODS]
    # Zed's extension for the same capability.
    if get_nested(context.capabilities, "_meta", "terminal-auth") is True:
        command = {
            "command": sys.executable,
            "args": _LOGIN_ARGS,
            "label": _TERMINAL_METHOD["name"],
        }
        return [{**_TERMINAL_METHOD, "_meta": {"terminal-auth": command}}, *_METHODS]
    return _METHODS


async def authenticate(launcher: Launcher, context: ClientContext, params: Json) -> None:
    """Sets `context.sign_in`. Valid credentials are kept, since editors send a fixed method."""
    method = params["methodId"]
    if method != _TERMINAL and method not in _METHOD_NAMES:
        choices = ", ".join(_METHOD_NAMES)
        raise InvalidInputError(f"Unknown methodId {method!r}. Choose one of: {choices}.")
    if variables := _extract_variables(params):
        context.sign_in = SignIn(method if method in (_VERTEX, _GATEWAY) else _API_KEY, variables)
        return
    candidates = [context.sign_in._replace(signed_out=False)]
    candidates += [] if method == _TERMINAL else [SignIn(method)]
    for candidate in candidates:
        trial_context = copy.copy(context)
        trial_context.sign_in = candidate
        try:
            await check_credentials(launcher, trial_context)
        except AuthRequiredError:
            if candidate is candidates[-1]:
                raise
        else:
            context.sign_in = candidate
            return


async def check_credentials(launcher: Launcher, context: ClientContext) -> Json:
    """Returns `{method, email?}`, or raises if Gemini has no credentials for that method."""
    status: Json = await launcher.send_request(context, "_gemini/auth_status")
    if problem := status.get("problem"):
        raise SignInRequiredError(problem)
    return status


async def get_auth_status(launcher: Launcher, context: ClientContext) -> Json:
    try:
        status = await check_credentials(launcher, context)
    except BrokerError as error:
        return {"state": "unauthenticated" if isinstance(error, AuthRequiredError) else "unknown"}
    label = _METHOD_NAMES.get(status["method"], status["method"])
    account = omit_none(label=label, active=True, email=status.get("email"))
    return {"state": "authenticated", "accounts": [account]}


async def log_out(launcher: Launcher, context: ClientContext) -> None:
    """Deletes a saved Google login. A key in the environment is ignored for this client only."""
    if not context.sign_in.signed_out:
        await launcher.send_request(disable_sandbox(context), "_gemini/logout")
    context.sign_in = SignIn(signed_out=True)


def _extract_variables(params: Json) -> tuple[tuple[str, str], ...]:
    """Returns the environment variables for the credentials in `params["_meta"]`."""
    variables = {}
    if isinstance(key := get_nested(params, "_meta", "api-key"), str) and key.strip():
        name = "GOOGLE_API_KEY" if params["methodId"] == _VERTEX else "GEMINI_API_KEY"
        variables[name] = key.strip()
    if url := get_nested(params, "_meta", "gateway", "baseUrl"):
        variables["GOOGLE_GEMINI_BASE_URL"] = url
    if headers := get_nested(params, "_meta", "gateway", "headers"):
        if not isinstance(headers, dict):
            raise InvalidInputError("_meta.gateway.headers must be an object.")
        pairs = (f"{name}:{value}" for name, value in headers.items())
        variables["GEMINI_CLI_CUSTOM_HEADERS"] = ",".join(pairs)
    if not all(isinstance(value, str) and value.isprintable() for value in variables.values()):
        raise InvalidInputError("A key, URL or header in _meta must be printable text.")
    return tuple(variables.items())
