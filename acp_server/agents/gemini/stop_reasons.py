"""Derives a turn's stop reason from the bridge's metadata about the last model response."""

from acp_server.errors import BrokerError
from acp_server.protocol.content import Json, get_nested

_REFUSAL_KEYWORDS = ("SAFETY", "RECITATION", "BLOCK", "PROHIBITED", "SPII", "LANGUAGE", "OTHER")
_INVALID_STREAM_CAUSES = {
    "MALFORMED_FUNCTION_CALL": "The model kept producing tool calls that could not be read.",
    "UNEXPECTED_TOOL_CALL": "The model kept calling a tool that it was not offered.",
    "NO_FINISH_REASON": "The model's reply kept breaking off.",
    "THINKING_ONLY_RESPONSE": "The model thought, but gave no answer.",
    "NO_RESPONSE_TEXT": "The model sent an empty reply.",
}


def has_model_replied(response: Json) -> bool:
    """Returns whether the prompt, with a reply to it, is now in the model's history."""
    metadata = get_nested(response, "_meta", "gemini") or {}
    return bool(metadata.get("finishReason") and not metadata.get("invalidStream"))


def is_context_cleared(response: Json) -> bool:
    return bool(get_nested(response, "_meta", "gemini", "isContextCleared"))


def resolve_stop_reason(response: Json) -> Json:
    """Returns the response for the client, or raises if the model gave no usable reply."""
    metadata = get_nested(response, "_meta", "gemini")
    if metadata is None:
        return response
    response = {key: value for key, value in response.items() if key != "_meta"}
    if response["stopReason"] != "end_turn":
        return response
    reason = metadata.get("invalidStream") or metadata.get("finishReason") or ""
    if not reason and metadata.get("isBlockedByHook"):
        reason = "BLOCKED_BY_HOOK"
    if reason.startswith("MAX_TOKENS"):
        stop_reason = "max_tokens"
    elif any(keyword in reason for keyword in _REFUSAL_KEYWORDS):
        stop_reason = "refusal"
    elif metadata.get("invalidStream"):
        cause = _INVALID_STREAM_CAUSES.get(reason, f"The model's reply was invalid ({reason}).")
        message = f"{cause} Try again, rephrase, or choose another model."
        raise BrokerError(message, data={"finishReason": reason})
    else:
        return response
    return {**response, "stopReason": stop_reason, "_meta": {"broker": {"finishReason": reason}}}
