"""Converts the level and tool filters of an unattended client to the bridge's restrictions."""

from acp_server.client_context import Unattended
from acp_server.protocol.content import Json, omit_none

_MODE_BY_LEVEL = {"low": "default", "medium": "autoEdit", "high": "yolo"}


def build_restrictions(terms: Unattended) -> Json:
    """See bridge/restrictions.mjs."""
    return omit_none(
        mode=_MODE_BY_LEVEL[terms.level],
        modeRule=f"--auto {terms.level}",
        allowRules=terms.allow_rules,
        enabledTools=terms.enabled_tools,
        disabledTools=terms.disabled_tools,
    )
