"""A session of an agent that keeps its own history. Its messages pass unchanged."""

from collections.abc import Awaitable, Callable
from typing import Any

from acp_server.agents.generic import positions
from acp_server.agents.generic.capabilities import can_restore_sessions, has_session_capability
from acp_server.agents.generic.driver import GenericDriver, LaunchSpecFactory
from acp_server.agents.generic.levels import get_level_setup
from acp_server.agents.generic.positions import Position
from acp_server.agents.generic.spec import AgentSpec, LevelSetup
from acp_server.agents.interface import (
    AGENT_OPTION_ID,
    DriverEvent,
    HistoryEntry,
    HistoryReader,
    Notification,
    OpenedSession,
    Prompt,
    SessionSetup,
)
from acp_server.client_context import ClientContext
from acp_server.errors import BrokerError, InvalidInputError
from acp_server.jsonrpc.errors import RpcError
from acp_server.processes.agent_connection import AgentConnection
from acp_server.processes.spawn import LaunchSpec
from acp_server.protocol import config_options
from acp_server.protocol.config_options import MODE, ConfigOptions
from acp_server.protocol.content import AGENT_CHUNK, THOUGHT_CHUNK, Json, get_nested, omit_none
from acp_server.storage.records import SessionRecord

type ProcessPreparer = Callable[[ClientContext, AgentConnection], Awaitable[None]]

# In `driver_state`. An agent may store a session only at its first prompt.
_IS_EMPTY = "is_empty"
# The id under which clients see an agent's own option `agent`.
_OWN_AGENT_OPTION_ID = "agent_profile"
_CONTENT_KINDS = (AGENT_CHUNK, THOUGHT_CHUNK, "tool_call", "compaction_update")


class SpecDriver(GenericDriver):
    def __init__(
        self,
        record: SessionRecord,
        spec: AgentSpec,
        get_launch_spec: LaunchSpecFactory,
        prepare_process: ProcessPreparer,
    ) -> None:
        super().__init__(record, get_launch_spec)
        self._spec = spec
        self._prepare_process = prepare_process
        self._state = record.driver_state
        # As the agent reported them when it opened the session.
        self._initial_options: ConfigOptions = []
        self._open_params: Json = {}
        # Both are reset when the session is opened, and set by a prompt.
        self._is_restricted = self._has_prompted = False
        self._stored_position: Position | None = None

    async def get_launch_spec(self, setup: SessionSetup) -> LaunchSpec:
        self.check_client(setup.context)
        return await super().get_launch_spec(setup)

    def check_client(self, context: ClientContext) -> None:
        get_level_setup(self._spec, context.unattended)

    async def open_session(
        self, agent: AgentConnection, setup: SessionSetup, read_history: HistoryReader | None
    ) -> OpenedSession:
        self._is_restricted = self._has_prompted = False
        self._stored_position = None
        await self._prepare_process(setup.context, agent)
        params = self._build_open_params(setup)
        params.pop("sessionId", None)
        if level := get_level_setup(self._spec, setup.context.unattended):
            params["_meta"] = (params.get("_meta") or {}) | level.session_meta
        self._open_params = params
        if read_history is None:
            response = await self._create_session(agent, params)
        elif self.agent_session_id:
            response = await self._restore_session(agent, params)
        else:
            response = await self._fork_session(agent, params, await read_history())
        self._initial_options = _rename_options(self._read_options(response))
        return OpenedSession(response, self._initial_options)

    def handle_history_cut(self) -> None:
        self.agent_session_id = ""
        self._state.pop(positions.FORK_SOURCE, None)

    async def set_option(
        self,
        agent: AgentConnection,
        options: ConfigOptions,
        option_id: str,
        value: Any,
        params: Json,
    ) -> ConfigOptions:
        own_id = AGENT_OPTION_ID if option_id == _OWN_AGENT_OPTION_ID else option_id
        return await super().set_option(agent, options, own_id, value, params)

    def merge_options(self, options: ConfigOptions, reported: ConfigOptions) -> ConfigOptions:
        merged = super().merge_options(options, _rename_options(reported))
        if not self._is_restricted:
            return merged
        # The mode of an `exec` level is not stored, so the session's own applies again afterwards.
        mode = config_options.get_current_value(options, MODE)
        return config_options.replace_fields(merged, MODE, currentValue=mode)

    async def run_prompt(self, agent: AgentConnection, prompt: Prompt) -> Json:
        if level := get_level_setup(self._spec, prompt.context.unattended):
            await self._restrict_mode(agent, level)
        self._has_prompted = True
        self._state.pop(_IS_EMPTY, None)
        response = await super().run_prompt(agent, prompt)
        # After the turn, so that the agent's start-up work does not delay the reply.
        can_close = has_session_capability(await agent.wait_until_initialized(), "close")
        if self._spec.spare_session and can_close:
            agent.start_spare_session(self._open_params)
        return response

    def translate_notification(self, method: str, params: Json) -> list[DriverEvent]:
        """Stores the agent's cursors in place of forwarding them. Clients get the broker's."""
        kind = get_nested(params, "update", "sessionUpdate") if method == "session/update" else None
        is_own = params.get("sessionId") == self.agent_session_id
        if kind == "cursor_update":
            can_fork = get_nested(params, "update", "capabilities", "fork") is not None
            return self._store_position(params["update"]["cursorId"]) if is_own and can_fork else []
        if kind == "current_mode_update" and self._is_restricted:
            return []
        entries = self._store_position(None) if is_own and kind in _CONTENT_KINDS else []
        return [*entries, Notification(method, params)]

    def _store_position(self, cursor_id: str | None) -> list[DriverEvent]:
        position = Position(self.agent_session_id, cursor_id)
        if not self._has_prompted or position == self._stored_position:
            return []
        self._stored_position = position
        return [HistoryEntry(positions.encode_position(position))]

    async def _restrict_mode(self, agent: AgentConnection, level: LevelSetup) -> None:
        option = config_options.find_option(self._initial_options, MODE)
        if option is None or level.mode not in config_options.list_values(option):
            raise InvalidInputError(
                f"--auto cannot be enforced: this version of {self._spec.title} does not offer the "
                f"mode {level.mode}."
            )
        self._is_restricted = True
        await self.set_option(agent, self._initial_options, option["id"], level.mode, {})

    async def _create_session(self, agent: AgentConnection, params: Json) -> Json:
        response = await agent.open_session("session/new", params)
        self.agent_session_id = response["sessionId"]
        self._state[_IS_EMPTY] = True
        return response

    async def _restore_session(self, agent: AgentConnection, params: Json) -> Json:
        initialized = await agent.wait_until_initialized()
        if can_restore_sessions(initialized):
            can_resume = has_session_capability(initialized, "resume")
            try:
                return await agent.open_session(
                    "session/resume" if can_resume else "session/load",
                    {**params, "sessionId": self.agent_session_id},
                )
            except RpcError:
                if not self._state.get(_IS_EMPTY):
                    raise
        elif not self._state.get(_IS_EMPTY):
            raise BrokerError(
                f"Cannot restore session {self._session_id}: agent {agent.launch.name} does not "
                "advertise `loadSession`."
            )
        return await self._create_session(agent, params)

    async def _fork_session(self, agent: AgentConnection, params: Json, stored: bytes) -> Json:
        """Opens a fork or a rewound session, which has no session in the agent yet."""
        position = positions.read_last_position(stored)
        if source_id := self._state.get(positions.FORK_SOURCE):
            position = Position(source_id, None)
        if position is None:
            return await self._create_session(agent, params)
        source = omit_none(sessionId=position.session_id, cursorId=position.cursor_id)
        response = await agent.open_session("session/fork", params | source)
        self.agent_session_id = response["sessionId"]
        self._state.pop(positions.FORK_SOURCE, None)
        return response


def _rename_options(options: ConfigOptions) -> ConfigOptions:
    return [
        option | {"id": _OWN_AGENT_OPTION_ID} if option["id"] == AGENT_OPTION_ID else option
        for option in options
    ]
