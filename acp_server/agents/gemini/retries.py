"""Presents Gemini's retries: one notice, and no repetition of text that was already shown."""

from acp_server.agents.gemini.api_errors import describe_network_error, unwrap_api_error
from acp_server.protocol.content import AGENT_CHUNK, Json, build_notice, build_text_chunk

_RESTART_SEPARATOR = {
    **build_text_chunk(
        AGENT_CHUNK, "\n\n---\n\n*The reply above broke off. Gemini started again:*\n\n"
    ),
    "_meta": {"broker": {"restart": True}},
}


def build_retry_notice(retry: Json) -> Json:
    """Returns the notice for the parameters of `_gemini/retry`. It replaces the previous one."""
    if network_error := retry.get("networkError"):
        cause = describe_network_error(network_error)
    else:
        cause = unwrap_api_error(retry.get("message") or "The request failed")[0]
        cause = cause.replace("_", " ").lower() if cause.isupper() else cause
    title = f"Retrying in {max(round(retry['delayMs'] / 1000), 1)} s."
    description = f"Attempt {retry['attempt']} of {retry['maxAttempts']} failed: {cause}"
    retry_notice = build_notice("info", title, description.rstrip(".") + ".")
    return {**retry_notice, "_meta": {"broker": {"noticeId": "retry"}}}


class RetryDeduplicator:
    """Filters the text of one model response, which starts again when its stream is retried.

    Text that was shown cannot be withdrawn. A repetition of it is dropped, and a different reply
    follows a separator.
    """

    def __init__(self) -> None:
        self._attempt_chunks: list[str] = []
        # The shown text that the current attempt has not yet repeated.
        self._expected_text = ""

    @property
    def has_shown_text(self) -> bool:
        return bool(self._attempt_chunks or self._expected_text)

    def restart_attempt(self) -> None:
        self._expected_text = "".join(self._attempt_chunks) + self._expected_text
        self._attempt_chunks = []

    def filter_chunk(self, update: Json, text: str) -> list[Json]:
        """Returns the updates to show for the chunk `update`, whose text is `text`."""
        self._attempt_chunks.append(text)
        expected = self._expected_text
        if not expected:
            return [update]
        if expected.startswith(text):
            self._expected_text = expected[len(text) :]
            return []
        self._expected_text = ""
        if text.startswith(expected):
            return [{**update, **build_text_chunk(AGENT_CHUNK, text[len(expected) :])}]
        return [
            _RESTART_SEPARATOR,
            {**update, **build_text_chunk(AGENT_CHUNK, "".join(self._attempt_chunks))},
        ]
