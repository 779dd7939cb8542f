"""Validates and applies a client's choice of an option."""

from typing import Any, NamedTuple

from acp_server.agents.interface import ConsentRequest, SessionDriver
from acp_server.client_context import ClientContext
from acp_server.errors import InvalidInputError
from acp_server.protocol import config_options
from acp_server.protocol.config_options import ConfigOptions
from acp_server.protocol.content import Json
from acp_server.protocol.fallbacks import parse_option_value
from acp_server.sessions.binding import ProcessBinding
from acp_server.sessions.recorder import SessionRecorder


class OptionChoice(NamedTuple):
    # The option's id or category.
    key: str
    value: Any
    # The other fields of the client's request.
    params: Json


async def choose_option(
    driver: SessionDriver,
    binding: ProcessBinding,
    recorder: SessionRecorder,
    context: ClientContext,
    choice: OptionChoice,
) -> ConsentRequest | None:
    """Sets the option, or returns the request that the user must answer first."""
    agent = await binding.get_agent()
    options = recorder.record.config_options
    option = require_option(options, choice.key)
    option_id = option["id"]
    value = driver.normalize_value(option_id, parse_option_value(option, choice.value))
    if request := driver.get_consent_request(context, (option_id, value)):
        return request
    options = driver.prepare_choice(options, option_id, value)
    require_value(require_option(options, option_id), value)
    if binding.is_stale:  # The rebind waits for the turn's end, and then sets the value.
        options = config_options.replace_fields(options, option_id, currentValue=value)
    else:
        options = await driver.set_option(agent, options, option_id, value, choice.params)
    recorder.set_options(options)
    return None


def require_option(options: ConfigOptions, key: str) -> Json:
    if option := config_options.find_option(options, key):
        return option
    option_ids = ", ".join(option["id"] for option in options)
    raise InvalidInputError(f"Unknown option {key!r}. The options are: {option_ids}.")


def require_value(option: Json, value: Any) -> None:
    values = config_options.list_values(option)
    if value not in values:
        message = f"Unknown {option['id']} {value!r}. Choose one of: {', '.join(map(str, values))}."
        raise InvalidInputError(message, {"available": values})
