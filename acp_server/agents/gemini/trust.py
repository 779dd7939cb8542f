"""Folder trust in one session: what to ask the user, and what the answers mean. No I/O."""

import uuid
from typing import Any, NamedTuple

from acp_server.agents.interface import ConsentRequest
from acp_server.errors import InvalidInputError
from acp_server.protocol.config_options import MODE
from acp_server.protocol.content import (
    Json,
    build_notice,
    build_permission_option,
    build_text_content,
)

_AUTO_APPROVE_MODES = ("autoEdit", "yolo")


class TrustAnswer(NamedTuple):
    is_trusted: bool
    # Whether it is saved in Gemini's trustedFolders.json instead of the session.
    is_permanent: bool


_ANSWERS = {
    "trust_session": ("Trust for this session", "allow_once", TrustAnswer(True, False)),
    "trust_folder": ("Always trust this folder", "allow_always", TrustAnswer(True, True)),
    "distrust_session": ("Not now", "reject_once", TrustAnswer(False, False)),
    "distrust_folder": ("Never trust this folder", "reject_always", TrustAnswer(False, True)),
}


class SessionTrust:
    def __init__(self, cwd: str, answers: dict[str, bool]) -> None:
        """`answers` holds the session's own answers by directory, and is updated in place."""
        self._cwd = cwd
        self._answers = answers
        # See `describeUntrustedDirectories` in bridge/trust.mjs.
        self._untrusted: dict[str, Json] = {}

    def update_directories(self, untrusted_directories: list[Json]) -> None:
        self._untrusted = {directory["path"]: directory for directory in untrusted_directories}

    def list_trusted(self) -> list[str]:
        return [path for path, is_trusted in self._answers.items() if is_trusted]

    def get_withheld_modes(self) -> tuple[str, ...]:
        is_refused = self._cwd in self._untrusted and self._is_decided(self._cwd)
        return _AUTO_APPROVE_MODES if is_refused else ()

    def check_choice(self, option_id: str, value: Any) -> None:
        if option_id == MODE and value in self.get_withheld_modes():
            raise InvalidInputError(
                f"The mode {value} needs a trusted folder, and this one is not."
            )

    def require_trusted_workspace(self) -> None:
        if self._cwd in self._untrusted:
            raise build_unattended_error(self._cwd)

    def get_request(self, choice: tuple[str, Any] | None) -> ConsentRequest | None:
        """Returns the question about a directory whose trust would change a prompt or `choice`."""
        for path, directory in self._untrusted.items():
            features = directory["disabledFeatures"]
            if choice:
                needs_trust = (
                    path == self._cwd and choice[0] == MODE and choice[1] in _AUTO_APPROVE_MODES
                )
                features = (
                    [*dict.fromkeys([*features, "auto-approve modes"])] if needs_trust else []
                )
            if features and not self._is_decided(path):
                return ConsentRequest(path, _build_request_params(path, features))
        return None

    @staticmethod
    def parse_answer(option_id: str | None) -> TrustAnswer:
        """A dismissed request counts as "Not now"."""
        return _ANSWERS[option_id or "distrust_session"][2]

    def apply_answer(self, path: str, answer: TrustAnswer) -> None:
        # After a permanent "yes", the rule is only in Gemini's file, where it can be revoked.
        if not (answer.is_permanent and answer.is_trusted):
            self._answers[path] = answer.is_trusted
        if answer.is_trusted:
            self._untrusted.pop(path, None)

    def list_notices(self) -> list[Json]:
        return [
            build_notice(
                "warning",
                f"{'This folder' if path == self._cwd else path} is not trusted.",
                f"Gemini is running without {_join_items(directory['disabledFeatures'])}.",
            )
            for path, directory in self._untrusted.items()
            if directory["disabledFeatures"]
        ]

    def _is_decided(self, path: str) -> bool:
        return path in self._answers or bool(self._untrusted[path]["isDecided"])


def build_unattended_error(path: str) -> InvalidInputError:
    return InvalidInputError(
        f"Gemini does not trust {path}. If you do, pass --trust: the folder's own settings can "
        "then run programs."
    )


def _build_request_params(path: str, disabled_features: list[str]) -> Json:
    explanation = (
        f"Until you do, Gemini runs without {_join_items(disabled_features)}. A trusted folder's "
        "own settings can run programs on this machine, so trust only code that you know."
    )
    return {
        "toolCall": {
            "toolCallId": f"trust-{uuid.uuid4()}",
            "title": f"Trust the folder {path}?",
            "kind": "other",
            "content": [build_text_content(explanation)],
        },
        "options": [
            build_permission_option(option_id, name, kind)
            for option_id, (name, kind, _) in _ANSWERS.items()
        ],
        "_meta": {"broker": {"trust": path}},
    }


def _join_items(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
