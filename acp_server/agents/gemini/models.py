"""Model discovery: the list that a live session offers, with context limits from the CLI."""

import hashlib
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio.to_thread

from acp_server import paths
from acp_server.agents.gemini import config_files, locate
from acp_server.agents.gemini.launch import get_environment
from acp_server.agents.gemini.launcher import Launcher
from acp_server.agents.gemini.locate import Binary
from acp_server.client_context import ClientContext, Workspace
from acp_server.errors import BrokerError
from acp_server.files import write_atomically
from acp_server.jsonrpc.codec import decode, encode
from acp_server.processes.spawn import LaunchSpec
from acp_server.protocol.content import Json

_INITIAL_BACKOFF_SECONDS = 5
_MAX_BACKOFF_SECONDS = 300
# Part of the cache key, because the available models depend on the credentials.
_SIGN_IN_VARIABLES = (
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_LOCATION",
    "GOOGLE_GEMINI_BASE_URL",
)


class _Failure(NamedTuple):
    error: BrokerError
    backoff: float
    retry_at: float


class ModelCache:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._failures: dict[Path, _Failure] = {}
        self._locks: dict[Path, anyio.Lock] = {}

    async def list_models(self, context: ClientContext, *, refresh: bool) -> Json:
        # `get_binary` would start an untested Gemini to check it, even for a cached list.
        binary = await anyio.to_thread.run_sync(locate.find_configured, context)
        binary = binary or await self._launcher.get_binary(context, Workspace(context.cwd))
        path = _get_cache_file(binary, context)
        async with self._locks.setdefault(path, anyio.Lock()):
            cached = _read_cache(path)
            age = time.time() - cached["fetchedAt"] if cached else -1
            if cached and not refresh and 0 <= age < context.settings.models_ttl_seconds:
                return _build_response(cached, context, None)
            failure = self._failures.get(path)
            if refresh or failure is None or failure.retry_at <= time.monotonic():
                try:
                    return _build_response(await self._fetch_models(path, context), context, None)
                except BrokerError as error:
                    backoff = failure.backoff * 2 if failure else _INITIAL_BACKOFF_SECONDS
                    backoff = min(backoff, _MAX_BACKOFF_SECONDS)
                    failure = self._failures[path] = _Failure(
                        error, backoff, time.monotonic() + backoff
                    )
            if cached is None:
                raise failure.error
            return _build_response(cached, context, failure.error)

    async def _fetch_models(self, path: Path, context: ClientContext) -> Json:
        launch = await self._launcher.get_launch(context, Workspace(context.cwd))
        cli_models: dict[str, Json] = {}
        error = None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(
                _list_context_limits, launch, context.settings.start_timeout_seconds, cli_models
            )
            try:
                async with self._launcher.open_probe_session(context) as (_, response):
                    session_models = response["models"]["availableModels"]
            except BrokerError as failure:
                error = failure
                tasks.cancel_scope.cancel()
        if error:
            raise error
        models = [
            _describe_model(model["modelId"], {**cli_models.get(model["modelId"], {}), **model})
            for model in session_models
        ]
        cache_entry = {"models": models, "fetchedAt": time.time()}
        with suppress(OSError):
            paths.make_data_directory("models")
            write_atomically(path, encode(cache_entry), durable=False)
        self._failures.pop(path, None)
        return cache_entry


async def _list_context_limits(
    launch: LaunchSpec, timeout: float, cli_models: dict[str, Json]
) -> None:
    """Adds the output of `--list-models` to `cli_models`, by model id. Ignores failures."""
    command = [*launch.argv[: launch.argv.index("--acp")], "--list-models", "-o", "json"]
    with anyio.move_on_after(timeout), suppress(OSError, ValueError, KeyError, TypeError):
        process = await anyio.run_process(
            command, stdin=subprocess.DEVNULL, cwd=launch.cwd, env=launch.env, check=False
        )
        cli_models |= {
            model["modelId"]: model
            for model in decode(process.stdout[process.stdout.index(b"[") :])
        }


def _describe_model(model_id: str, fields: Json) -> Json:
    return {
        "id": model_id,
        "name": fields.get("name") or model_id,
        "description": fields.get("description") or "",
        "contextLimits": fields.get("contextLimits"),
    }


def _build_response(cached: Json, context: ClientContext, error: BrokerError | None) -> Json:
    known_ids = {model["id"] for model in cached["models"]}
    extra_models = [
        _describe_model(model_id, {})
        for model_id in context.settings.extra_models
        if model_id not in known_ids
    ]
    response = {**cached, "models": cached["models"] + extra_models, "stale": error is not None}
    return {**response, "error": error.message} if error else response


def _get_cache_file(binary: Binary, context: ClientContext) -> Path:
    env = get_environment(context)
    cache_key = (
        binary.identity,
        context.sign_in.method,
        [env.get(name) for name in _SIGN_IN_VARIABLES],
        config_files.hash_files(config_files.list_settings_files(env, context.cwd)),
    )
    return Path(
        paths.get_data_path(
            "models", f"{hashlib.sha256(ascii(cache_key).encode()).hexdigest()}.json"
        )
    )


def _read_cache(path: Path) -> Json | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        cached = decode(path.read_bytes())
        return {"models": list(cached["models"]), "fetchedAt": float(cached["fetchedAt"])}
    return None
