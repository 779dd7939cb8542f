"""The API-independent request and event model. No I/O."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from acp_clients.gateway.errors import ApiError
from acp_server.protocol.content import Json, build_text_block

# Gemini adds an 8-character prefix and truncates the result to 63 characters.
_MAX_NAME_LENGTH = 55
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]+")


class ToolName(NamedTuple):
    name: str
    namespace: str | None = None

    def to_gemini_name(self) -> str:
        """Returns a collision-free name. The dot count distinguishes the three encodings."""
        parts = [self.name] if self.namespace is None else [self.namespace, self.name]
        joined = ".".join(parts)
        if len(joined) <= _MAX_NAME_LENGTH and all(map(_PLAIN_NAME.fullmatch, parts)):
            return joined
        readable = "_".join(_PLAIN_NAME.findall(joined))[-37:]
        return f"{readable}..{hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]}"


class Tool(NamedTuple):
    name: ToolName
    description: str
    schema: Json
    # A custom tool takes free text, passed as the argument `input`.
    is_custom: bool = False


class Message(NamedTuple):
    role: str  # system, user or assistant
    content: list[Json]  # ACP blocks

    def get_text(self) -> str:
        return "".join(block.get("text", "") for block in self.content)


class ToolCall(NamedTuple):
    id: str
    name: ToolName
    arguments: Json
    is_custom: bool = False


class ToolResult(NamedTuple):
    call_id: str
    content: list[Json]


type Item = Message | ToolCall | ToolResult


class Usage(NamedTuple):
    input: int = 0
    cached: int = 0
    output: int = 0  # Includes reasoning tokens, as in OpenAI's API.
    reasoning: int = 0


class TextDelta(NamedTuple):
    text: str
    is_thought: bool = False


class ResponseEnd(NamedTuple):
    reason: str  # stop, tool_calls, length or content_filter
    usage: Usage


type Event = TextDelta | ToolCall | ResponseEnd


@dataclass
class CompletionRequest:
    model: str
    instructions: str
    items: list[Item]
    tools: list[Tool] = field(default_factory=list)
    requires_tool_call: bool = False
    # Appended to the prompt if the response must be JSON.
    json_instruction: str = ""
    effort: str | None = None
    generation: Json = field(default_factory=dict)

    def get_profile(self) -> Json:
        """Returns the process-level settings. Equal profiles share a Gemini process."""
        return {
            "instructions": self.instructions,
            "hasTools": bool(self.tools),
            "effort": self.effort,
            "generation": self.generation,
        }

    def split_history(self) -> tuple[list[Item], list[Item]]:
        """Returns the items up to the last model output, and the items after it."""
        end = len(self.items)
        while end and not is_model_output(self.items[end - 1]):
            end -= 1
        return self.items[:end], self.items[end:]

    def compute_key(self, history: list[Item]) -> str:
        """Returns a hash that is equal for requests that can continue the same session."""
        components = [
            self.model,
            self.get_profile(),
            self.tools,
            self.json_instruction,
            _normalize_history(history),
        ]
        return hashlib.sha256(json.dumps(components, sort_keys=True).encode()).hexdigest()


class ResponseWriter(Protocol):
    """Converts events to one API's stream events and complete response."""

    def build_start_events(self) -> list[Json]: ...

    def write_event(self, event: Event) -> list[Json]: ...

    def build_keepalive_events(self) -> list[Json]: ...

    def write_error(self, error: ApiError) -> list[Json]: ...

    def build_response(self) -> Json: ...


def is_model_output(item: Item) -> bool:
    return isinstance(item, ToolCall) or (isinstance(item, Message) and item.role == "assistant")


def build_assistant_message(text: str) -> Message:
    return Message("assistant", [build_text_block(text)])


def _normalize_history(items: list[Item]) -> list[object]:
    """Joins and strips assistant text, which callers split and trim differently."""
    normalized: list[object] = []
    text = ""
    for item in items:
        if isinstance(item, Message) and item.role == "assistant":
            text += item.get_text()
        else:
            normalized += [text.strip(), item]
            text = ""
    return [*normalized, text.strip()]
