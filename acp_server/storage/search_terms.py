"""Splits text and queries into normalized search terms."""

import re
import unicodedata

from acp_server.protocol.content import AGENT_CHUNK, USER_CHUNK, Json, get_chunk_text

_MAX_TERM_LENGTH = 64
_SLICE_LENGTH = 2**18
# Scripts without spaces between words (Thai, Lao, Myanmar, Khmer, kana, Han), Hangul, and emoji.
_UNSEGMENTED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff"
    r"\uac00-\ud7af\uf900-\ufaff\U0001f300-\U0001faff\U00020000-\U000323af"
)
_UNSEGMENTED_RUN = re.compile(f"[{_UNSEGMENTED}]+")
# The second class holds the Indic scripts, whose vowel signs `\w` does not match.
_WORD = re.compile(rf"(?:[^\W_{_UNSEGMENTED}]+|[\u0900-\u0963\u0970-\u0dff])++")
_ASCII_SEPARATORS = {code: " " for code in range(128) if not chr(code).isalnum()}


def extract_terms(text: str, *, is_query: bool = False) -> set[str]:
    """Returns the case-folded words of `text`, and the bigrams of its unsegmented scripts.

    Queries match term prefixes. Indexed text therefore also yields the last character of each
    unsegmented run, which starts no bigram.
    """
    text = unicodedata.normalize("NFKC", text).casefold()
    if text.isascii():  # Many times faster than the patterns.
        return {word[:_MAX_TERM_LENGTH] for word in text.translate(_ASCII_SEPARATORS).split()}
    terms = {word[:_MAX_TERM_LENGTH] for word in _WORD.findall(text)}
    for run in _UNSEGMENTED_RUN.findall(text):
        term_count = max(len(run) - 1, 1) if is_query else len(run)
        terms.update(run[index : index + 2] for index in range(term_count))
    return terms


class MessageText:
    """Collects the user and agent text of a turn, joining words that span agent chunks."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._message_id: object = None

    def add_update(self, update: Json) -> None:
        kind = update.get("sessionUpdate")
        text = get_chunk_text(update) or ""
        if kind == AGENT_CHUNK:
            is_same_message = update.get("messageId") == self._message_id
            self._message_id = update.get("messageId")
            self._parts.append(text if is_same_message else f" {text}")
        else:
            self._parts += (" ", text, " ") if kind == USER_CHUNK else (" ",)

    def extract_terms(self) -> set[str]:
        """Reads the text in slices, since a list of all its words takes ten times its size."""
        terms: set[str] = set()
        unread = ""
        for part in self._parts:
            for start in range(0, len(part), _SLICE_LENGTH):
                unread += part[start : start + _SLICE_LENGTH]
                if len(unread) >= _SLICE_LENGTH:
                    # The overlap indexes the term that the end of the slice has cut.
                    end = max(unread.rfind(" "), len(unread) - _MAX_TERM_LENGTH)
                    terms |= extract_terms(unread)
                    unread = unread[end:]
        return terms | extract_terms(unread)
