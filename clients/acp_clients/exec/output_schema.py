"""`--output-schema`: requests a reply that matches a JSON Schema, and validates it."""

import re
from typing import Any

from acp_clients.exec.prompt import read_input
from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.json_schema import JsonSchema
from acp_server.jsonrpc.codec import decode, encode
from acp_server.jsonrpc.errors import InvalidParamsError
from acp_server.protocol.content import Json, build_text_block

_CODE_FENCE = re.compile(r"\A```\w*\n(.*)\n```\Z", re.DOTALL)


class OutputSchema:
    def __init__(self, path: str) -> None:
        try:
            definition = decode(read_input(path))
        except ValueError as error:
            raise InvalidParamsError(f"{path} is not JSON: {error}.") from None
        if not isinstance(definition, dict):
            raise InvalidParamsError(f"{path} must contain a JSON object.")
        self._schema = JsonSchema(definition, is_strict=True, param=path)
        self._find_violation(None)  # Raises if the schema is invalid.

    def build_instruction(self, violation: str | None = None) -> Json:
        """Returns a prompt block. `violation` is the error in the previous reply."""
        correction = f"Your last message was invalid: {violation}. " if violation else ""
        return build_text_block(
            f"\n\n{correction}Your final message must be one JSON value, with no other text, that "
            f"matches this JSON Schema:\n{encode(self._schema.definition).decode()}"
        )

    def parse_reply(self, text: str) -> Any:
        """Returns the value in `text`. Raises `ValueError` if it is not JSON or does not match."""
        try:
            value = decode(_CODE_FENCE.sub(r"\1", text.strip()).encode(errors="replace"))
        except ValueError as error:
            raise ValueError(f"it is not JSON ({error})") from None
        if violation := self._find_violation(value):
            raise ValueError(violation)
        return value

    def _find_violation(self, value: Any) -> str | None:
        try:
            return self._schema.find_violation(value)
        except ApiError as error:
            raise InvalidParamsError(error.message) from None
