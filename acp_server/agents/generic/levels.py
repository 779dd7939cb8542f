"""Checks that an agent can be held to the limits of `exec`. No I/O."""

from acp_server.agents.generic.spec import AgentSpec, LevelSetup
from acp_server.client_context import Unattended
from acp_server.errors import InvalidInputError

_UNRESTRICTED_LEVEL = "high"
_LEVEL_DESCRIPTIONS = {"low": "reading", "medium": "reading and editing"}


def get_level_setup(spec: AgentSpec, limits: Unattended | None) -> LevelSetup | None:
    """Returns None if nothing is to be restricted. Raises if `limits` cannot be enforced."""
    if limits is None:
        return None
    for flag, is_used in (
        ("--allow", limits.allow_rules),
        ("--enabled-tools", limits.enabled_tools is not None),
        ("--disabled-tools", limits.disabled_tools),
        ("--backend headless", limits.backend == "headless"),
    ):
        if is_used:
            raise InvalidInputError(
                f"{flag} cannot be enforced for {spec.title}: it needs Gemini CLI's tool policy."
            )
    if limits.level != _UNRESTRICTED_LEVEL and limits.level not in spec.levels:
        alternatives = " or ".join(f"--auto {name}" for name in (*spec.levels, _UNRESTRICTED_LEVEL))
        raise InvalidInputError(
            f"--auto {limits.level} cannot be enforced for {spec.title}: it may run tools without "
            f"asking, and no mode of it is known to allow only "
            f"{_LEVEL_DESCRIPTIONS[limits.level]}. Use {alternatives}."
        )
    return spec.levels.get(limits.level)
