"""Collects the answers to an ACP elicitation form, one input line per field. No I/O."""

from typing import Any

from acp_server.jsonrpc.errors import InvalidParamsError
from acp_server.protocol.content import Json

# The free-text field `NAME_other` is the alternative to the choices of the field `NAME`.
_OTHER_SUFFIX = "_other"


class Form:
    def __init__(self, schema: Json) -> None:
        self.content: Json = {}
        self._fields: Json = schema.get("properties") or {}
        self._required = schema.get("required") or []
        other_names = {name + _OTHER_SUFFIX for name in self._fields}
        self._unanswered = [name for name in self._fields if name not in other_names]

    @property
    def is_complete(self) -> bool:
        return not self._unanswered

    def format_question(self) -> str:
        name = self._unanswered[0]
        field = self._fields[name]
        lines = [field.get("description") or field.get("title") or name]
        for number, choice in enumerate(_list_choices(field), 1):
            detail = f": {choice['description']}" if choice.get("description") else ""
            lines.append(f"[{number}] {choice.get('title', choice['const'])}{detail}")
        if field["type"] == "array":
            lines.append("Separate several numbers with spaces.")
        if name + _OTHER_SUFFIX in self._fields:
            lines.append("Or type another answer.")
        return "\n".join(lines)

    def answer_question(self, text: str) -> None:
        """Empty `text` skips an optional field. Raises `InvalidParamsError` for a bad answer."""
        name = self._unanswered[0]
        if not text and name in self._required:
            raise InvalidParamsError("This question needs an answer.")
        if text:
            try:
                self.content[name] = _parse_answer(self._fields[name], text)
            except ValueError, KeyError:
                if name + _OTHER_SUFFIX not in self._fields:
                    raise InvalidParamsError(f"{text} is not a valid answer.") from None
                self.content[name + _OTHER_SUFFIX] = text
        self._unanswered.pop(0)


def _list_choices(field: Json) -> list[Json]:
    if field["type"] == "boolean":
        return [{"const": True, "title": "Yes"}, {"const": False, "title": "No"}]
    item = field.get("items", field)
    plain_choices = [{"const": value} for value in item.get("enum") or []]
    return item.get("oneOf") or item.get("anyOf") or plain_choices


def _parse_answer(field: Json, text: str) -> Any:
    values = {str(number): item["const"] for number, item in enumerate(_list_choices(field), 1)}
    if field["type"] == "array":
        return [values[number] for number in dict.fromkeys(text.replace(",", " ").split())]
    if values:
        return values[text]
    return {"integer": int, "number": float}.get(field["type"], str)(text)
