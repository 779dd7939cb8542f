"""A caller's JSON Schema, and the validation of the model's output against it. No I/O."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from acp_clients.gateway.errors import build_invalid_error
from acp_server.protocol.content import Json

_MAX_DETAIL_LENGTH = 300


class JsonSchema(NamedTuple):
    definition: Json
    # Only a strict schema is enforced, as in OpenAI's API.
    is_strict: bool = False
    # The request parameter that holds the schema.
    param: str = ""

    def check_definition(self) -> None:
        """Raises an `ApiError` if the schema is strict and invalid."""
        if not self.is_strict:
            return
        try:
            self._get_dialect().check_schema(self.definition, format_checker=None)
        except (SchemaError, RecursionError) as error:
            raise build_invalid_error(self.param, f"is invalid: {_describe(error)}") from None

    def find_violation(self, value: Any) -> str | None:
        """Returns how `value` violates the schema, or `None` if it does not."""
        if not self.is_strict:
            return None
        self.check_definition()
        validator_class = validators.extend(self._get_dialect(), {"pattern": _match_pattern})  # type: ignore[no-untyped-call]
        # The default registry would fetch a remote `$ref`.
        validator = validator_class(self.definition, registry=Registry())
        try:
            violation = best_match(validator.iter_errors(value))
        except (Unresolvable, RecursionError, re.PatternError) as error:
            reason = f"cannot be evaluated: {_describe(error)}"
            raise build_invalid_error(self.param, reason) from None
        return violation and _describe(violation)

    def _get_dialect(self) -> Any:
        with suppress(ValueError):
            if isinstance(self.definition.get("$schema"), str):
                return validators.validator_for(self.definition, Draft202012Validator)
        return Draft202012Validator


def _match_pattern(
    validator: Any, pattern: str, value: Any, schema: Json
) -> Iterator[ValidationError]:
    """The `pattern` keyword. Skips ECMAScript syntax that `re` lacks, such as `\\p{L}`."""
    with suppress(re.PatternError):
        if isinstance(value, str) and not re.search(pattern, value):
            yield ValidationError(f"{value!r} does not match {pattern!r}")


def _describe(error: Exception) -> str:
    if isinstance(error, ValidationError | SchemaError):
        return f"{error.message[:_MAX_DETAIL_LENGTH]} at {error.json_path}"
    return str(error)[:_MAX_DETAIL_LENGTH]
