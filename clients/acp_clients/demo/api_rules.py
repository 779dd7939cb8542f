"""The requests that Gemini's API rejects with HTTP 400, from its documentation and bug reports."""

import re
from collections.abc import Iterator
from itertools import pairwise

from acp_server.protocol.content import Json, get_nested

_FUNCTION_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")
# By model prefix; the first match applies.
_THINKING_LEVELS = {
    "gemini-2": (),
    "gemini-3-pro": ("LOW", "HIGH"),
    "gemini-3.1-pro": ("LOW", "MEDIUM", "HIGH"),
    "gemini-3.8-flash": ("LOW", "MEDIUM", "HIGH"),
    "gemma-4": ("MINIMAL", "HIGH"),
    "": ("MINIMAL", "LOW", "MEDIUM", "HIGH"),
}
# The minimum, the maximum, and whether 0 is accepted.
_THINKING_BUDGETS = {
    "gemini-2.5-pro": (128, 32768, False),
    "gemini-2.5-flash-lite": (512, 24576, True),
    "gemini-2.5-flash": (1, 24576, True),
    "": (1, 32768, True),
}


def find_request_error(model: str, body: Json) -> str | None:
    """Returns the message of the API's error for `body`, or `None` if it is accepted."""
    checks = (_check_tools, _check_generation_config, _check_thinking_config, _check_contents)
    return next((message for check in checks for message in check(model, body)), None)


def _check_tools(model: str, body: Json) -> Iterator[str]:
    for tool in body.get("tools", []):
        if not any(tool.values()):
            yield "A tool must declare something."
        for declaration in tool.get("functionDeclarations", []):
            if not _FUNCTION_NAME.fullmatch(declaration["name"]):
                yield f"Invalid function name: {declaration['name']}."


def _check_generation_config(model: str, body: Json) -> Iterator[str]:
    config = body.get("generationConfig", {})
    has_penalty = config.get("presencePenalty") or config.get("frequencyPenalty")
    if has_penalty and not model.startswith("gemini-2.0"):
        yield "Penalty is not enabled for this model."
    if config.get("responseMimeType") == "application/json" and body.get("tools"):
        mode = get_nested(body, "toolConfig", "functionCallingConfig", "mode")
        if model.startswith("gemini-2") or mode == "ANY":
            yield "Function calling with a JSON response type is unsupported."


def _check_thinking_config(model: str, body: Json) -> Iterator[str]:
    config = get_nested(body, "generationConfig", "thinkingConfig") or {}
    level, budget = config.get("thinkingLevel"), config.get("thinkingBudget")
    if level and budget is not None:
        yield "Only one of thinkingLevel and thinkingBudget can be set."
    if level and level not in _get_by_prefix(_THINKING_LEVELS, model):
        yield f"Thinking level {level} is not supported for this model."
    minimum, maximum, accepts_zero = _get_by_prefix(_THINKING_BUDGETS, model)
    if budget not in (None, -1) and not (minimum <= budget <= maximum if budget else accepts_zero):
        yield f"The thinking budget {budget} is invalid for this model."


def _check_contents(model: str, body: Json) -> Iterator[str]:
    contents: list[Json] = body["contents"]
    if not contents or not all(content.get("parts") for content in contents):
        yield "contents and their parts must not be empty."
    for previous, content in pairwise([{}, *contents]):
        call_count = len(_get_parts(previous, "functionCall"))
        if call_count != len(_get_parts(content, "functionResponse")):
            yield "A function call turn must be followed by one response part for each call."
        if not previous and _get_parts(content, "functionCall"):
            yield "A function call turn must follow a user turn or a function response turn."
    # Signatures are validated back to the last user turn that is not a function response.
    for content in reversed(contents if model.startswith("gemini-3") else []):
        if content["role"] == "user" and not _get_parts(content, "functionResponse"):
            break
        if (calls := _get_parts(content, "functionCall")) and not calls[0].get("thoughtSignature"):
            yield "Function call is missing a thought_signature."


def _get_parts(content: Json, kind: str) -> list[Json]:
    return [part for part in content.get("parts", []) if kind in part]


def _get_by_prefix[T](table: dict[str, T], model: str) -> T:
    return next(value for prefix, value in table.items() if model.startswith(prefix))
