"""Gemini CLI as an implementation of `Agent`."""

from acp_server.agents.gemini import auth, doctor, launch, trust
from acp_server.agents.gemini.chat_files.terminal_sessions import TerminalSessions
from acp_server.agents.gemini.driver import GeminiDriver
from acp_server.agents.gemini.launcher import Launcher
from acp_server.agents.gemini.models import ModelCache
from acp_server.agents.gemini.restrictions import build_restrictions
from acp_server.agents.interface import Agent, SessionDriver
from acp_server.client_context import ClientContext, Workspace
from acp_server.processes.agent_connection import MessageListener
from acp_server.processes.pool import ProcessPool
from acp_server.processes.spawn import LaunchSpec
from acp_server.protocol.content import Json
from acp_server.storage.records import SessionRecord

_CAPABILITIES = {
    "loadSession": True,
    "sessionCapabilities": {
        "resume": {},
        "fork": {},
        "additionalDirectories": {},
        "systemPrompt": {"mode": {"override": {}}},
    },
    "promptCapabilities": {"image": True, "audio": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": True},
    "auth": {"status": {}, "logout": {}},
}


class GeminiAgent(Agent):
    name = "gemini"
    title = "Gemini CLI"
    supports_rewind = True
    has_bridge = True

    def __init__(self, pool: ProcessPool) -> None:
        self.external_sessions = TerminalSessions(self.name)
        self._launcher = Launcher(pool)
        self._models = ModelCache(self._launcher)

    def create_driver(self, record: SessionRecord) -> SessionDriver:
        return GeminiDriver(record, self._launcher)

    async def get_launch_spec(self, context: ClientContext) -> LaunchSpec:
        return await self._launcher.get_launch(context, Workspace(context.cwd))

    def predict_launch(self, context: ClientContext) -> LaunchSpec | None:
        return launch.predict_launch(context)

    async def describe_capabilities(self, context: ClientContext) -> Json:
        """Starts no process, so that no editor waits for one."""
        return {
            "agentCapabilities": _CAPABILITIES,
            "authMethods": auth.list_auth_methods(context),
            "_meta": {"steering": {"supported": True}},
        }

    async def authenticate(
        self, context: ClientContext, params: Json, listener: MessageListener
    ) -> None:
        await auth.authenticate(self._launcher, context, params)

    async def get_auth_status(self, context: ClientContext) -> Json:
        return await auth.get_auth_status(self._launcher, context)

    async def log_out(self, context: ClientContext) -> None:
        await auth.log_out(self._launcher, context)

    async def get_login_command(self, context: ClientContext) -> list[str]:
        return (await self._launcher.get_binary(context, Workspace(context.cwd))).command

    async def list_models(self, context: ClientContext, *, refresh: bool) -> Json:
        return await self._models.list_models(context, refresh=refresh)

    async def list_tools(self, context: ClientContext) -> list[str]:
        limits = context.unattended
        async with self._launcher.open_probe_session(context) as (agent, response):
            if limits and response["_meta"]["gemini"]["untrustedDirectories"]:
                raise trust.build_unattended_error(context.cwd)
            filters = build_restrictions(limits) if limits else {}
            params = {"sessionId": response["sessionId"], **filters}
            return list((await agent.send_request("_gemini/tools", params))["tools"])

    async def run_diagnostics(self, context: ClientContext) -> list[Json]:
        return await doctor.run_diagnostics(self._launcher, context)
