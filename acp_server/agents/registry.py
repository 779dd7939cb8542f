"""Finds an agent by its name or its command line."""

import os

from acp_server.agents.gemini.agent import GeminiAgent
from acp_server.agents.generic.agent import GenericAgent, find_program
from acp_server.agents.generic.spec import AgentSpec
from acp_server.agents.interface import Agent, AgentResolver
from acp_server.agents.presets import PRESETS
from acp_server.client_context import ClientContext
from acp_server.platforms import split_command_line
from acp_server.processes.pool import ProcessPool
from acp_server.protocol.content import omit_none
from acp_server.settings import Settings
from acp_server.storage.records import normalize_agent_name


class AgentRegistry(AgentResolver):
    def __init__(self, pool: ProcessPool) -> None:
        self.gemini = GeminiAgent(pool)
        self._pool = pool

    def get_default(self, context: ClientContext) -> Agent:
        spec = _get_default_spec(context.settings)
        return self._create_agent(spec) if spec else self.gemini

    def find_agent(self, context: ClientContext, name: str) -> Agent | None:
        specs = _list_specs(context.settings)
        if name == self.gemini.name and name not in specs:
            return self.gemini
        # A session that was started with a command line has a name that is derived from it.
        derived = (
            spec._replace(name=name)
            for spec in specs.values()
            if _derive_name(spec.command) == name
        )
        spec = specs.get(name) or next(derived, None)
        return self._create_agent(spec) if spec else None

    def list_available(self, context: ClientContext) -> list[Agent]:
        chosen_names = {config.name for config in context.settings.agents}
        chosen_names.add(self.get_default(context).name)
        others = [
            self._create_agent(spec)
            for spec in _list_specs(context.settings).values()
            if spec.name in chosen_names or find_program(spec, context)
        ]
        return list({agent.name: agent for agent in (self.gemini, *others)}.values())

    def _create_agent(self, spec: AgentSpec) -> Agent:
        def is_default(context: ClientContext) -> bool:
            default_spec = _get_default_spec(context.settings)
            return default_spec is not None and default_spec.name == spec.name

        return GenericAgent(self._pool, spec, is_default)


def _list_named_specs(settings: Settings) -> dict[str, AgentSpec]:
    specs = {spec.name: spec for spec in PRESETS}
    for config in settings.agents:
        base = specs.get(config.name) or AgentSpec(config.name, config.name, (config.name,))
        specs[config.name] = base._replace(**omit_none(**config._asdict()))
    return specs


def _list_specs(settings: Settings) -> dict[str, AgentSpec]:
    """Includes the agent whose command line is in the setting `agent`."""
    spec = _get_default_spec(settings)
    return _list_named_specs(settings) | ({spec.name: spec} if spec else {})


def _get_default_spec(settings: Settings) -> AgentSpec | None:
    """Returns None for Gemini."""
    if not settings.agent:
        return None
    specs = _list_named_specs(settings)
    if spec := specs.get(settings.agent):
        return spec
    try:
        command = tuple(split_command_line(settings.agent)) or ("",)
    except ValueError:  # The launch reports that there is no such program.
        command = (settings.agent,)
    name = _derive_name(command)
    known = (spec for spec in specs.values() if _derive_name(spec.command) == name)
    return next(known, AgentSpec(name, name, ()))._replace(name=name, command=command)


def _derive_name(command: tuple[str, ...]) -> str:
    # After a runner such as `npx`, the next word is the agent.
    words = [os.path.basename(word) for word in command if not word.startswith("-")]
    return normalize_agent_name(" ".join(words[:2]))
