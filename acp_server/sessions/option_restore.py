"""Restores a session's options in a new process."""

from collections.abc import Sequence

from acp_server.agents.interface import SessionDriver
from acp_server.errors import BrokerError
from acp_server.processes.agent_connection import AgentConnection
from acp_server.protocol import config_options
from acp_server.protocol.config_options import MODEL, ConfigOptions


async def restore_options(
    driver: SessionDriver,
    agent: AgentConnection,
    agent_options: ConfigOptions,
    stored_options: ConfigOptions,
    extra_models: Sequence[str],
) -> ConfigOptions:
    """Sets the stored values that the agent still offers, and returns the resulting options."""
    current_models = (
        config_options.get_current_value(item, MODEL) for item in (agent_options, stored_options)
    )
    models = [*extra_models, *filter(None, current_models)]
    options = driver.restrict_options(config_options.add_models(agent_options, models))
    for stored in stored_options:
        option, value = (
            config_options.find_option(options, stored["id"]),
            stored.get("currentValue"),
        )
        if (
            option
            and value != option["currentValue"]
            and value in config_options.list_values(option)
        ):
            try:
                options = await driver.set_option(agent, options, option["id"], value, {})
            except BrokerError:
                if not agent.is_running:
                    raise
    return options
