"""The config option `agent`, and the checks that precede the use of an agent."""

from acp_server.agents.interface import AGENT_OPTION_ID, Agent, AgentResolver
from acp_server.client_context import ClientContext
from acp_server.errors import InvalidInputError, SessionNotFoundError
from acp_server.protocol.config_options import ConfigOptions
from acp_server.protocol.content import Json, get_nested
from acp_server.storage.records import SessionRecord


def build_agent_options(
    current: Agent, available: list[Agent], *, is_fixed: bool = False
) -> ConfigOptions:
    """Returns the option, or nothing if there is only one agent."""
    titles = {agent.name: agent.title for agent in (*available, current)}
    if len(titles) == 1:
        return []
    names = [current.name] if is_fixed else titles
    option = {
        "id": AGENT_OPTION_ID,
        "name": "Agent",
        "description": "Can be changed until the first prompt",
        "category": "_agent",
        "type": "select",
        "currentValue": current.name,
        "options": [{"value": name, "name": titles[name]} for name in names],
    }
    return [option]


def require_agent(agents: AgentResolver, context: ClientContext, name: object) -> Agent:
    if isinstance(name, str) and (agent := agents.find_agent(context, name)):
        return agent
    raise InvalidInputError(
        f"Unknown agent {str(name)[:200]!r}. Add it to config.toml as an [agents.NAME] table."
    )


def require_session_agent(
    agents: AgentResolver, context: ClientContext, record: SessionRecord
) -> Agent:
    if agent := agents.find_agent(context, record.agent):
        return agent
    reason = f"it belongs to the agent {record.agent}. Pass that agent's command with --agent"
    raise SessionNotFoundError(record.id, reason)


def describe_agent(agents: AgentResolver, context: ClientContext, name: str) -> Json:
    agent = agents.find_agent(context, name)
    return agent.describe() if agent else {"name": name, "title": name, "supportsRewind": False}


async def has_session_capability(agent: Agent, context: ClientContext, *path: str) -> bool:
    description = await agent.describe_capabilities(context)
    return get_nested(description, "agentCapabilities", "sessionCapabilities", *path) is not None


async def require_supported_setup(agent: Agent, context: ClientContext, params: Json) -> None:
    """Raises if `agent` would ignore one of the `params` with which a client opens a session."""
    if mode := get_nested(params, "systemPrompt", "mode"):
        path = ("mode", "override") if mode == "override" else ()
        if not await has_session_capability(agent, context, "systemPrompt", *path):
            raise InvalidInputError(
                f"systemPrompt: the agent {agent.name} does not support the mode {mode}."
            )
    name = "additionalDirectories"
    if params.get(name) and not await has_session_capability(agent, context, name):
        raise InvalidInputError(f"{name}: the agent {agent.name} does not support them.")
