"""A session's current agent, and its replacement through the config option `agent`."""

from collections.abc import Callable
from contextlib import suppress

from anyio.to_thread import run_sync

from acp_server.agents.interface import Agent, AgentResolver, SessionSetup
from acp_server.errors import BrokerError
from acp_server.protocol.config_options import ConfigOptions
from acp_server.sessions import agent_choice, slash_commands
from acp_server.sessions.agent_runtime import AgentRuntime
from acp_server.sessions.recorder import SessionRecorder

_COMMANDS_KIND = "available_commands_update"


class AgentSelection:
    def __init__(
        self,
        agents: AgentResolver,
        recorder: SessionRecorder,
        runtime: AgentRuntime,
        create_runtime: Callable[[Agent, SessionSetup], AgentRuntime],
    ) -> None:
        self.runtime = runtime
        self._agents = agents
        self._recorder = recorder
        self._record = recorder.record
        self._create_runtime = create_runtime
        self._available_agents: list[Agent] = []

    async def find_available_agents(self) -> None:
        """The choices are those of the client that has opened the session."""
        context = self.runtime.binding.setup.context
        self._available_agents = await run_sync(self._agents.list_available, context)

    def list_options(self) -> ConfigOptions:
        """Returns the agent's options and the option `agent`."""
        agent_options = agent_choice.build_agent_options(
            self.runtime.agent, self._available_agents, is_fixed=self._record.turn_count > 0
        )
        return [*self._record.config_options, *agent_options]

    async def change_agent(self, name: object, setup: SessionSetup) -> None:
        """Returns to the previous agent if the new one does not open the session."""
        record, previous = self._record, self.runtime
        agent = agent_choice.require_agent(self._agents, setup.context, name)
        await agent_choice.require_supported_setup(agent, setup.context, setup.params)
        await previous.binding.close()
        if files := previous.agent.external_sessions:
            await run_sync(files.delete_files, setup.context, record.id)
        previous_state = (record.config_options, record.state_updates, record.driver_state)
        try:
            record.config_options, record.state_updates, record.driver_state = [], {}, {}
            self._replace_runtime(agent, setup)
            await self.runtime.binding.get_agent()
        except BrokerError:
            await self.runtime.binding.close()
            record.config_options, record.state_updates, record.driver_state = previous_state
            self._replace_runtime(previous.agent, previous.binding.setup)
            self._recorder.save_record()
            with suppress(BrokerError):  # The next request reports it.
                await self.runtime.binding.start()
            raise
        self._recorder.broadcast_notification("_broker/agent_changed", {"agent": agent.describe()})
        if _COMMANDS_KIND not in record.state_updates:  # Removes the previous agent's commands.
            update = {"sessionUpdate": _COMMANDS_KIND, "availableCommands": []}
            self._recorder.emit_update(slash_commands.add_commands(update, agent))

    def _replace_runtime(self, agent: Agent, setup: SessionSetup) -> None:
        self._record.agent, self._record.agent_session_id = agent.name, ""
        self.runtime = self._create_runtime(agent, setup)
