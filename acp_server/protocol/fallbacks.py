"""Converts plans and boolean options for a client that lacks their capability. No I/O."""

import uuid
from collections.abc import Iterator
from typing import Any

from acp_server.protocol.config_options import ConfigOptions
from acp_server.protocol.content import AGENT_CHUNK, Json, build_text_chunk, get_nested

_BOOLEAN_BY_VALUE = {"on": True, "off": False}


def convert_options(options: ConfigOptions, capabilities: Json) -> ConfigOptions:
    if get_nested(capabilities, "session", "configOptions", "boolean") is not None:
        return options
    choices = [{"value": value, "name": value.capitalize()} for value in _BOOLEAN_BY_VALUE]
    return [
        option
        | {"type": "select", "currentValue": "on" if option["currentValue"] else "off"}
        | {"options": choices}
        if option.get("type") == "boolean"
        else option
        for option in options
    ]


def parse_option_value(option: Json, value: Any) -> Any:
    """Reverses `convert_options` for a value that a client has chosen."""
    is_converted = option.get("type") == "boolean" and isinstance(value, str)
    return _BOOLEAN_BY_VALUE.get(value, value) if is_converted else value


class UpdateFallbacks:
    def __init__(self, capabilities: Json) -> None:
        self._capabilities = capabilities
        self._checklist_id: str | None = None
        # The plan that is shown as a message: its id, its text so far, and the message's id.
        self._document = ("", "", "")

    def convert_update(self, update: Json) -> Iterator[Json]:
        kind = update["sessionUpdate"]
        if kind == "config_option_update":
            options = convert_options(update["configOptions"], self._capabilities)
            yield {**update, "configOptions": options}
        elif kind in ("plan_update", "plan_removed") and self._capabilities.get("plan") is None:
            yield from self._convert_plan(update)
        else:
            yield update

    def _convert_plan(self, update: Json) -> Iterator[Json]:
        match update:
            case {"plan": {"planId": plan_id, "entries": entries}}:
                self._checklist_id = plan_id
                yield {"sessionUpdate": "plan", "entries": entries}
            case {"plan": {"planId": plan_id, "content": str(text)}}:
                shown_id, shown_text, message_id = self._document
                # A message can only grow, so a plan that was rewritten is a new message.
                if plan_id != shown_id or not text.startswith(shown_text):
                    shown_text, message_id = "", str(uuid.uuid4())
                self._document = (plan_id, text, message_id)
                if added := text.removeprefix(shown_text):
                    yield {**build_text_chunk(AGENT_CHUNK, added), "messageId": message_id}
            case {"planId": plan_id} if plan_id == self._checklist_id:
                yield {"sessionUpdate": "plan", "entries": []}
