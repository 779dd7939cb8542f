"""Converts ACP's `systemPrompt` to the bridge's form. No I/O."""

from typing import Any

from acp_server.errors import InvalidInputError
from acp_server.protocol.content import Json, get_nested

_MODES = ("append", "override")


def parse_system_prompt(system_prompt: Any) -> Json:
    """Returns the `mode` and the `text`."""
    mode, blocks = get_nested(system_prompt, "mode"), get_nested(system_prompt, "content")
    if mode not in _MODES:
        raise InvalidInputError(f"systemPrompt.mode must be append or override, not {mode!r}.")
    if not isinstance(blocks, list) or not all(
        get_nested(block, "type") == "text" and isinstance(block.get("text"), str)
        for block in blocks
    ):
        raise InvalidInputError("systemPrompt.content must be a list of text blocks.")
    return {"mode": mode, "text": "\n\n".join(block["text"] for block in blocks)}
