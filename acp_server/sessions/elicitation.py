"""Asks one client an agent's elicitation: as it is, or as a series of permission requests."""

import uuid
from typing import Any, NamedTuple

from acp_server.protocol.content import (
    Json,
    build_permission_option,
    build_text_content,
    filter_items,
    get_nested,
)
from acp_server.sessions.client import Client
from acp_server.sessions.turn_events import build_status_update

ELICITATION_METHOD = "elicitation/create"
COMPLETION_METHOD = "elicitation/complete"
_ACTIONS = ("accept", "decline", "cancel")
_CHAT_OPTION = build_permission_option("chat", "Answer in the chat", "reject_once")
_DONE_OPTION = build_permission_option("done", "Done", "allow_once")
_CHAT_REASON = "I will answer in my next message. Ask in plain text, and end your turn."


class _Choice(NamedTuple):
    value: Any
    title: str
    description: str | None = None


class _FormAbortedError(Exception):
    def __init__(self, response: Json | None) -> None:
        self.response = response


def build_cancelled_elicitation() -> Json:
    return {"action": "cancel"}


async def request_elicitation(params: Json, client: Client) -> Json | None:
    """Returns the client's response, or None if it has no valid one."""
    mode = str(params.get("mode"))
    if client.context.has_capability("elicitation", mode):
        response = await client.connection.send_request(ELICITATION_METHOD, params)
        return response if get_nested(response, "action") in _ACTIONS else None
    # An unattended client would select an answer that no user has given.
    if mode != "form" or client.context.unattended:
        return None
    return await _PermissionForm(params, client).fill()


class _PermissionForm:
    """Asks for each field that has choices. A permission response cannot carry any other value."""

    def __init__(self, params: Json, client: Client) -> None:
        self._params = params
        self._connection = client.connection
        self._tool_call_id = params.get("toolCallId") or f"elicitation-{uuid.uuid4()}"

    async def fill(self) -> Json | None:
        has_own_call = not self._params.get("toolCallId")
        if has_own_call:
            tool_call = {"toolCallId": self._tool_call_id, "title": "Question", "status": "pending"}
            self._send_update({"sessionUpdate": "tool_call", **tool_call})
        status = "failed"
        try:
            content = await self._ask_fields()
            status = "completed"
        except _FormAbortedError as error:
            return error.response
        finally:
            if has_own_call:
                self._send_update(build_status_update(self._tool_call_id, status))
        return {"action": "accept", "content": content}

    async def _ask_fields(self) -> Json:
        schema, message = self._params.get("requestedSchema"), str(self._params.get("message"))
        fields = get_nested(schema, "properties") or {}
        choice_fields = {key: field for key, field in fields.items() if _list_choices(field)}
        required_keys = filter_items(str, get_nested(schema, "required"))
        if not fields:
            await self._select_option(message, message, [_DONE_OPTION])
        elif not choice_fields or not choice_fields.keys() >= set(required_keys):
            await self._select_option("Question", message, [])  # Its only option ends the form.
        return {key: await self._ask_field(field, message) for key, field in choice_fields.items()}

    async def _ask_field(self, field: Json, message: str) -> Any:
        question = field.get("description") or field.get("title") or message
        choices = {str(index): choice for index, choice in enumerate(_list_choices(field))}
        details = [
            f"- {item.title}: {item.description}" for item in choices.values() if item.description
        ]
        text = "\n\n".join(
            filter(None, ["" if question in message else message, "\n".join(details)])
        )
        values: list[Any] = []
        while choices and len(values) != field.get("maxItems"):
            options = [
                build_permission_option(option_id, choice.title, "allow_once")
                for option_id, choice in choices.items()
            ]
            if len(values) >= (field.get("minItems") or 1):
                options.append(_DONE_OPTION)
            option_id = await self._select_option(question, text, options)
            if option_id not in choices:
                break
            values.append(choices.pop(option_id).value)
            if field.get("type") != "array":
                return values[0]
        return values

    async def _select_option(self, title: str, text: str, options: list[Json]) -> str:
        """Returns the id of one of `options`, or raises `_FormAbortedError`."""
        content = [build_text_content(text)] if text else []
        params = {
            "sessionId": self._params["sessionId"],
            "toolCall": {"toolCallId": self._tool_call_id, "title": title, "content": content},
            "options": [*options, _CHAT_OPTION],
        }
        response = await self._connection.send_request("session/request_permission", params)
        option_id = get_nested(response, "outcome", "optionId")
        if any(option["optionId"] == option_id for option in options):
            return str(option_id)
        if option_id == _CHAT_OPTION["optionId"]:
            reason = get_nested(response, "_meta", "broker", "reason") or _CHAT_REASON
            raise _FormAbortedError({"action": "decline", "_meta": {"broker": {"reason": reason}}})
        is_cancelled = get_nested(response, "outcome", "outcome") == "cancelled"
        raise _FormAbortedError(build_cancelled_elicitation() if is_cancelled else None)

    def _send_update(self, update: Json) -> None:
        params = {"sessionId": self._params["sessionId"], "update": update}
        self._connection.send_notification("session/update", params)


def _list_choices(field: Any) -> list[_Choice]:
    if get_nested(field, "type") == "boolean":
        return [_Choice(True, "Yes"), _Choice(False, "No")]
    schema = get_nested(field, "items") or field
    titled_choices = filter_items(dict, get_nested(schema, "oneOf") or get_nested(schema, "anyOf"))
    return [
        _Choice(choice.get("const"), str(choice.get("title")), choice.get("description"))
        for choice in titled_choices
    ] or [_Choice(value, value) for value in filter_items(str, get_nested(schema, "enum"))]
