"""Removes secrets from text and JSON.

`Redactor` is for logs, traces and diagnostics, where a false positive is harmless.
`OutputRedactor` is for replies and tool output, where a false positive corrupts the result.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

REDACTED = "[REDACTED]"

# The log patterns are compiled on first use, because `exec` imports this module at startup.
_SUSPECT_NAME = r"(?i)key|token(?!s|_count)|secret|passw|credential|authorization|cookie"
_SUSPECT_TOKEN = (
    r"(?a)AIza[\w-]{30,}|AQ\.[\w-]{30,}|ya29\.[\w.-]{20,}|1//[\w-]{30,}|GOCSPX-[\w-]{20,}"
    r"|sk-[\w-]{32,}|gh[pousr]_\w{30,}|(?<=://)[^/\s:@]{1,256}:[^/\s@]{1,256}(?=@)"
)
_ASSIGNMENT_PREFIX = (
    r"""bearer |[?&]key=|(?:api[_-]?key|token|secret|password)(?:=|["']? ?[:=] ?["'])"""
)
# The value must contain a digit, so that code such as `token = next(x)` is not matched.
_SUSPECT_ASSIGNMENT = (
    rf"(?ai)({_ASSIGNMENT_PREFIX})(?=[\w.~+/=-]{{0,256}}\d)[\w.~+/=-]{{6,}}+(?![(\[])"
)
# Any value in these fields may be a credential, regardless of its name.
_OPAQUE_FIELDS = frozenset({"env", "headers", "args"})
_MIN_SUSPECT_LENGTH = 6

# Issuer-specific formats. Each starts at a word boundary, or after an escape such as `\n` or `%3D`.
_TOKEN_PATTERN = (
    r"(?=[AGgnsxy1])(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))(?:"
    r"AIza[\w-]{35,4096}"
    r"|AQ\.[\w-]{40,4096}"
    r"|ya29\.(?:[a-z]\.)?[\w-]{30,4096}"
    r"|1//0[\w-]{40,4096}"
    r"|GOCSPX-[\w-]{28,4096}"
    r"|sk-(?:proj|svcacct|admin|ant-[a-z]{3,5}\d\d)-[\w-]{74,4096}"
    r"|sk-[A-Za-z0-9]{48,4096}"
    r"|gh[pousr]_[A-Za-z0-9]{36,4096}"
    r"|github_pat_\w{82,4096}"
    r"|npm_[A-Za-z0-9]{36,4096}"
    r"|xox[abp]-\d{10,13}-[A-Za-z0-9-]{24,4096}"
    r")"
)
# Matches a trailing run of token characters that may still be too short for `_TOKEN_PATTERN`.
_PARTIAL_TOKEN = re.compile(r"[\w./-]*\Z", re.ASCII)
_MAX_PARTIAL_TOKEN_LENGTH = 128
_LOOKBEHIND_LENGTH = 3
_RUN_CREDENTIAL_VARIABLES = frozenset(
    {
        "GEMINI_API_KEY",
        "GEMINI_BROKER_GATEWAY_TOKEN",
        "GOOGLE_API_KEY",
        "GOOGLE_CLOUD_ACCESS_TOKEN",
    }
)
# Shorter values are placeholders such as `test` or `unused`.
_MIN_CREDENTIAL_LENGTH = 8
# Matches a snake_case name by its last words.
_CREDENTIAL_NAME = re.compile(
    r"(?<!max_)(?<!next_)(?<!page_)token$|(?:secret|password|passwd|passphrase)$"
    r"|(?:^|_)(?:(?:api|access|private|secret|signing|encryption)_?key"
    r"|pat|credentials?|authorization|cookie)$"
)
_WORD_SEPARATOR = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")


class Redactor:
    """Redacts anything that resembles a secret, by its format or by its field or variable name."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._secrets: list[str] = []
        for name, value in env.items():
            self._register_secret(name, value)

    def redact_text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return re.sub(_SUSPECT_ASSIGNMENT, rf"\1{REDACTED}", re.sub(_SUSPECT_TOKEN, REDACTED, text))

    def redact_json(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.redact_text(value)
        if isinstance(value, list):
            return [self.redact_json(item) for item in value]
        if isinstance(value, dict):
            for name, item in value.items():
                self._register_secret(name, item)
            return {
                name: REDACTED if item and _is_suspect_field(name) else self.redact_json(item)
                for name, item in value.items()
            }
        return value

    def _register_secret(self, name: str, value: Any) -> None:
        is_candidate = isinstance(value, str) and len(value) >= _MIN_SUSPECT_LENGTH
        if is_candidate and re.search(_SUSPECT_NAME, name) and value not in self._secrets:
            self._secrets = sorted([*self._secrets, value], key=len, reverse=True)


class OutputRedactor:
    """Redacts only the credentials in `env` and unambiguous token formats."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.has_redacted = False
        self.secrets = set(_find_credentials(env))
        self.pattern = self._compile_pattern()

    def redact_text(self, text: str) -> str:
        text, match_count = self.pattern.subn(REDACTED, text)
        self.has_redacted |= match_count > 0
        return text

    def redact_values(self, value: Any) -> Any:
        """Applies `redact_text` to every string in the JSON `value`, keys included."""
        if isinstance(value, list):
            return [self.redact_values(item) for item in value]
        if isinstance(value, dict):
            return {self.redact_text(key): self.redact_values(item) for key, item in value.items()}
        return self.redact_text(value) if isinstance(value, str) else value

    def redact_arguments(self, value: Any, name: str = "") -> Any:
        """Like `redact_values`, and also redacts strings whose key is a credential's name.

        A redacted value that looks generated is also redacted from later text.
        """
        if isinstance(value, list):
            return [self.redact_arguments(item, name) for item in value]
        if isinstance(value, dict):
            # ACP and MCP pass environment variables and headers as `{name, value}` pairs.
            pair_name = str(value.get("name", ""))
            return {
                self.redact_text(key): self.redact_arguments(
                    item, pair_name if key == "value" else key
                )
                for key, item in value.items()
            }
        if not (value and isinstance(value, str) and _is_credential_name(name)):
            return self.redact_values(value)
        if _looks_generated(value):
            self.secrets.add(value)
            self.pattern = self._compile_pattern()
        self.has_redacted = True
        return REDACTED

    def _compile_pattern(self) -> re.Pattern[str]:
        literals = map(re.escape, sorted(self.secrets, key=len, reverse=True))
        return re.compile("|".join([*literals, _TOKEN_PATTERN]), re.ASCII)


class StreamRedactor:
    """Redacts chunked text. The joined output equals `redact_text` of the joined input."""

    def __init__(self, redactor: OutputRedactor) -> None:
        self._redactor = redactor
        # `_buffer[:_start]` has been returned, and is retained for the pattern's lookbehind.
        self._buffer = ""
        self._start = 0

    def redact_chunk(self, text: str) -> str:
        """Returns redacted text, and buffers a suffix that could be the start of a secret."""
        self._buffer += text
        return self._consume_until(self._find_safe_end(), is_final=False)

    def flush(self) -> str:
        """Returns the redacted remainder, and resets the stream."""
        text = self._consume_until(len(self._buffer), is_final=True)
        self._buffer, self._start = "", 0
        return text

    def _find_safe_end(self) -> int:
        """Returns the first index at which an incomplete secret could start."""
        buffer = self._buffer
        window_start = max(self._start, len(buffer) - _MAX_PARTIAL_TOKEN_LENGTH)
        match = _PARTIAL_TOKEN.search(buffer, window_start)
        end = match.start() if match else len(buffer)
        for secret in self._redactor.secrets:
            index = buffer.find(secret[0], max(self._start, len(buffer) - len(secret) + 1), end)
            while index >= 0 and not secret.startswith(buffer[index:]):
                index = buffer.find(secret[0], index + 1, end)
            if index >= 0:
                end = index
        return end

    def _consume_until(self, end: int, *, is_final: bool) -> str:
        parts, position = [], self._start
        for match in self._redactor.pattern.finditer(self._buffer, position):
            if match.end() > end or (match.end() == len(self._buffer) and not is_final):
                end = min(end, match.start())  # The next chunk could extend this match.
                break
            parts += [self._buffer[position : match.start()], REDACTED]
            position = match.end()
            self._redactor.has_redacted = True
        parts.append(self._buffer[position:end])
        self._start = min(end, _LOOKBEHIND_LENGTH)
        self._buffer = self._buffer[end - self._start :]
        return "".join(parts)


def _is_suspect_field(name: str) -> bool:
    return name in _OPAQUE_FIELDS or re.search(_SUSPECT_NAME, name) is not None


def _find_credentials(env: Mapping[str, str]) -> Iterator[str]:
    for name, raw_value in env.items():
        value = raw_value.strip()
        if name in _RUN_CREDENTIAL_VARIABLES:
            if len(value) >= _MIN_CREDENTIAL_LENGTH:
                yield value
        elif _is_credential_name(name) and _looks_generated(value):
            yield value
        yield from filter(_looks_generated, _URL_PASSWORD.findall(value))


def _is_credential_name(name: str) -> bool:
    return _CREDENTIAL_NAME.search(_WORD_SEPARATOR.sub("_", name).lower()) is not None


def _looks_generated(value: str) -> bool:
    """Returns whether `value` is unlikely to be a word, a number or a path in ordinary text."""
    if re.fullmatch(r"[~.]{0,2}/[\w./ -]*[./][\w./ -]*", value):
        return False
    has_letter_and_digit = bool(re.search(r"[A-Za-z]", value) and re.search(r"\d", value))
    return len(value) >= (12 if has_letter_and_digit else 20)
