"""Converts a caller's items to Gemini's system instruction and contents. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import takewhile

from acp_clients.gateway.models import CallMetadata, Item, Message, ToolCall, ToolResult
from acp_server.protocol.content import Json

# Google's documented value for a call that has no signature, such as another model's.
_PLACEHOLDER_SIGNATURE = "skip_thought_signature_validator"
_NESTABLE_MEDIA_TYPES = ("image/png", "image/jpeg", "image/webp", "application/pdf")


@dataclass
class _Step:
    """One output of the model, and all input up to its next output."""

    model_parts: list[Json] = field(default_factory=list)
    # In the order of the calls. Each is completed when its result is read.
    result_parts: list[Json] = field(default_factory=list)
    user_parts: list[Json] = field(default_factory=list)
    has_input: bool = False


def split_instructions(items: list[Item]) -> tuple[list[Json], list[Item]]:
    """Returns the parts of the leading system messages, and the remaining items."""
    leading = list(takewhile(_is_instruction, items))
    parts = [*item.parts for item in leading if isinstance(item, Message)]
    return parts, items[len(leading) :]


def build_contents(
    items: list[Item], get_metadata: Callable[[str], CallMetadata], *, nests_media: bool
) -> list[Json]:
    """Returns the contents for `items`, in which every call must have a result.

    The API requires the results of parallel calls directly after them, together and in their order.
    `nests_media` tells whether the model accepts media inside a function response.
    """
    steps = [_Step(has_input=True)]
    pending_responses: dict[str, Json] = {}
    for item in items:
        if isinstance(item, ToolResult):
            response = pending_responses.pop(item.call_id)
            steps[-1].user_parts += _complete_response(response, item, nests_media)
            steps[-1].has_input = True
        elif isinstance(item, Message) and item.role != "assistant":
            steps[-1].user_parts += _build_user_parts(item)
            steps[-1].has_input = True
        else:
            if steps[-1].has_input:
                steps.append(_Step())
            if isinstance(item, ToolCall):
                pending_responses[item.id] = _add_call(steps[-1], item, get_metadata(item.id))
            else:
                steps[-1].model_parts += item.parts
    if not steps[0].user_parts and steps[1].result_parts:
        steps[0].user_parts.append({"text": "."})  # A function call must follow a user turn.
    return [
        {"role": role, "parts": parts}
        for step in steps
        for role, parts in (
            ("model", step.model_parts),
            ("user", step.result_parts),
            ("user", step.user_parts),
        )
        if parts
    ]


def _is_instruction(item: Item) -> bool:
    if not isinstance(item, Message):
        return False
    return item.role == "system" and all("text" in part for part in item.parts)


def _build_user_parts(message: Message) -> list[Json]:
    """Gemini has no system role inside the contents, so such a message is tagged."""
    if message.role == "system":
        return [{"text": "<system_message>\n"}, *message.parts, {"text": "\n</system_message>"}]
    return message.parts


def _add_call(step: _Step, call: ToolCall, metadata: CallMetadata) -> Json:
    """Adds `call` and its incomplete function response to `step`. Returns that response."""
    response = {"id": metadata.gemini_id or call.id, "name": call.name.to_gemini_name()}
    part: Json = {"functionCall": {**response, "args": call.arguments}}
    # Gemini 3 signs, and requires a signature on, the first call of each step.
    if metadata.thought_signature or not step.result_parts:
        part["thoughtSignature"] = metadata.thought_signature or _PLACEHOLDER_SIGNATURE
    step.model_parts.append(part)
    step.result_parts.append({"functionResponse": response})
    return response


def _complete_response(response: Json, result: ToolResult, nests_media: bool) -> list[Json]:
    """Adds `result` to the function response. Returns the media parts that it cannot hold."""
    texts = [part["text"] for part in result.parts if "text" in part]
    response["response"] = {"output": "\n".join(texts)}
    remaining_parts = []
    for part in result.parts:
        if "text" in part:
            continue
        if nests_media and part["inlineData"]["mimeType"] in _NESTABLE_MEDIA_TYPES:
            response.setdefault("parts", []).append(part)
        else:
            remaining_parts.append(part)
    return remaining_parts
