"""Chooses the Gemini CLI that can run the bridge, and starts processes outside any session."""

import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import anyio.to_thread

from acp_server.agents.gemini import locate
from acp_server.agents.gemini.api_errors import SignInRequiredError, translate_errors
from acp_server.agents.gemini.install import Installer
from acp_server.agents.gemini.launch import build_launch
from acp_server.agents.gemini.locate import INSTALL_COMMAND, TESTED_VERSION, Binary, SetupError
from acp_server.client_context import ClientContext, Workspace
from acp_server.errors import AgentProcessError
from acp_server.processes.agent_connection import AgentConnection
from acp_server.processes.pool import ProcessPool
from acp_server.processes.spawn import LaunchSpec
from acp_server.protocol.content import Json, build_notice, get_nested

# See bridge/register.mjs.
_INCOMPATIBLE_EXIT_CODE = 78


class Launcher:
    def __init__(self, pool: ProcessPool) -> None:
        self._pool = pool
        self._installer = Installer()
        # For each binary that has been checked: why it cannot run the bridge, or None if it can.
        self._incompatibilities: dict[str, str | None] = {}
        # Shown by the next session that gets a prompt.
        self._pending_notices: list[Json] = []

    def pop_notices(self) -> list[Json]:
        notices, self._pending_notices = self._pending_notices, []
        return notices

    async def get_launch(
        self, context: ClientContext, workspace: Workspace, trusted_directories: Sequence[str] = ()
    ) -> LaunchSpec:
        if context.sign_in.signed_out:
            raise SignInRequiredError("You have logged out.")
        binary = await self.get_binary(context, workspace)
        return await anyio.to_thread.run_sync(
            build_launch, binary, context, workspace, trusted_directories
        )

    async def get_binary(self, context: ClientContext, workspace: Workspace) -> Binary:
        """Returns the user's Gemini CLI if it can run the bridge, or else the broker's copy."""
        binary = await anyio.to_thread.run_sync(locate.find_configured, context)
        if binary is None:
            return await self._installer.get_own_copy(context)
        is_first_check = binary.identity not in self._incompatibilities
        if is_first_check:
            problem = await self._check_compatibility(binary, context, workspace)
            self._incompatibilities[binary.identity] = problem
        if (problem := self._incompatibilities[binary.identity]) is None:
            return binary
        cause = f"Gemini CLI at {binary.path} {problem}."
        if context.settings.gemini or not context.settings.auto_install:
            fix = f"The broker is tested with {TESTED_VERSION}. Install that: {INSTALL_COMMAND}"
            raise SetupError(f"{cause} {fix}", "gemini")
        if is_first_check:
            title = f"Using the broker's own Gemini CLI {TESTED_VERSION}."
            self._pending_notices.append(build_notice("info", title, cause))
        return await self._installer.get_own_copy(context)

    async def send_request(
        self, context: ClientContext, method: str, params: Json | None = None
    ) -> Any:
        """Calls a method of the bridge that needs no session, in the client's directory."""
        launch = await self.get_launch(context, Workspace(context.cwd))
        async with self._pool.borrow(launch, context.settings) as agent:
            with translate_errors(launch.env):
                return await agent.send_request(method, params or {})

    @asynccontextmanager
    async def open_probe_session(
        self, context: ClientContext
    ) -> AsyncIterator[tuple[AgentConnection, Json]]:
        """Yields a process and its response to `session/new`, for a session that is not stored."""
        launch = await self.get_launch(context, Workspace(context.cwd))
        session = {"sessionId": str(uuid.uuid4())}
        async with self._pool.borrow(launch, context.settings, opens_session=True) as agent:
            params = {**session, "cwd": context.cwd, "mcpServers": []}
            response = await open_session(agent, params, context)
            try:
                yield agent, response
            finally:
                await agent.send_notification("session/close", session)

    async def _check_compatibility(
        self, binary: Binary, context: ClientContext, workspace: Workspace
    ) -> str | None:
        """Returns why `binary` cannot run the bridge. The process then serves the first session."""
        if binary.is_too_old:
            return _describe_old_version(binary.version)
        if binary.version == TESTED_VERSION:
            return None
        launch = await anyio.to_thread.run_sync(build_launch, binary, context, workspace)
        version = f"(version {binary.version or 'unknown'})"
        async with self._pool.borrow(launch, context.settings) as agent:
            try:
                with translate_errors(launch.env):
                    bridge = get_nested(await agent.wait_until_initialized(), "_meta", "gemini")
            except AgentProcessError as error:
                if error.data["exitStatus"] == _INCOMPATIBLE_EXIT_CODE:
                    return f"{version} is incompatible. {error.data['stderr']}"
                if "Unknown argument: acp" in error.data["stderr"]:
                    return f"{version} is too old for --acp"
                raise
            if not bridge:
                problem = f"{version} did not load the bridge"
            elif locate.is_too_old(bridge["version"]):
                problem = _describe_old_version(bridge["version"])
            else:
                return None
            agent.stop("cannot run the bridge")
            return problem


async def open_session(
    agent: AgentConnection,
    params: Json,
    context: ClientContext,
    history: str = "",
    system_prompt: Json | None = None,
    memory_state: Json | None = None,
) -> Json:
    """Opens the session `params["sessionId"]`, with the chat file `history` if there is one."""
    # Shorter than the daemon's own timeout, so that the bridge can name the cause.
    options = {
        "history": history,
        "systemPrompt": system_prompt,
        "memoryState": memory_state,
        "timeoutSeconds": 0.9 * context.settings.start_timeout_seconds,
    }
    params = {**params, "_meta": {**(params.get("_meta") or {}), "gemini": options}}
    with translate_errors(agent.launch.env):
        return await agent.open_session("session/load" if history else "session/new", params)


def _describe_old_version(version: str | None) -> str:
    return f"has version {version}, which is older than {locate.MIN_VERSION}"
