"""What all drivers share: the standard requests for prompts, options and closing."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

from acp_server import paths
from acp_server.agents.generic.capabilities import has_session_capability
from acp_server.agents.interface import (
    Prompt,
    SessionDriver,
    SessionSetup,
)
from acp_server.client_context import ClientContext, Workspace
from acp_server.processes.agent_connection import AgentConnection
from acp_server.processes.spawn import LaunchSpec
from acp_server.protocol import config_options
from acp_server.protocol.config_options import LEGACY_FORMS, ConfigOptions
from acp_server.protocol.content import Json, get_nested
from acp_server.storage.records import SessionRecord

type LaunchSpecFactory = Callable[[ClientContext, Workspace], Awaitable[LaunchSpec]]


class GenericDriver(SessionDriver):
    def __init__(self, record: SessionRecord, get_launch_spec: LaunchSpecFactory) -> None:
        self.agent_session_id = record.agent_session_id
        self._session_id = record.id
        self._get_launch_spec = get_launch_spec
        # The options that the agent offers only as `models` or `modes`.
        self._legacy_option_ids: set[str] = set()

    async def get_launch_spec(self, setup: SessionSetup) -> LaunchSpec:
        return await self._get_launch_spec(setup.context, setup.workspace)

    def get_sidecar_directory(self, setup: SessionSetup) -> str:
        return paths.get_data_path("sidecars", quote(self._session_id, safe=""))

    async def close_session(self, agent: AgentConnection) -> None:
        if has_session_capability(await agent.wait_until_initialized(), "close"):
            await agent.send_request("session/close", {"sessionId": self.agent_session_id})

    async def set_option(
        self,
        agent: AgentConnection,
        options: ConfigOptions,
        option_id: str,
        value: Any,
        params: Json,
    ) -> ConfigOptions:
        params = {**params, "sessionId": self.agent_session_id}
        options = config_options.replace_fields(options, option_id, currentValue=value)
        if option_id in self._legacy_option_ids:
            form = LEGACY_FORMS[option_id]
            await agent.send_request(form.setter_method, {**params, form.setter_param: value})
            return options
        params |= {"configId": option_id, "value": value}
        if isinstance(value, bool):
            params["type"] = "boolean"
        response = await agent.send_request("session/set_config_option", params)
        return self.merge_options(options, get_nested(response, "configOptions") or options)

    def merge_options(self, options: ConfigOptions, reported: ConfigOptions) -> ConfigOptions:
        reported_by_id = {option["id"]: option for option in reported}
        legacy_options = [
            option | reported_by_id.pop(option["id"], {})
            for option in options
            if option["id"] in self._legacy_option_ids
        ]
        return [*legacy_options, *reported_by_id.values()]

    async def run_prompt(self, agent: AgentConnection, prompt: Prompt) -> Json:
        return await agent.send_prompt({**prompt.params, "sessionId": self.agent_session_id})

    def _build_open_params(self, setup: SessionSetup) -> Json:
        params = {**setup.params, "cwd": setup.workspace.cwd, "sessionId": self.agent_session_id}
        params["mcpServers"] = params.get("mcpServers") or []
        params["additionalDirectories"] = setup.workspace.additional_directories
        return {
            key: value
            for key, value in params.items()
            if value or key not in ("sessionId", "additionalDirectories")
        }

    def _read_options(self, response: Json) -> ConfigOptions:
        legacy_options = config_options.convert_legacy_fields(response)
        self._legacy_option_ids = {option["id"] for option in legacy_options}
        return legacy_options + (response.get("configOptions") or [])
