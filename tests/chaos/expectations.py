"""What the clients of a chaos run have observed, and the invariants that follow from it."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tests.chaos.prompts import AGENT_LINE, WORD_PATTERN


@dataclass(eq=False)
class SessionState:
    id: str
    cwd: str
    agent_flags: tuple[str, ...]
    # The kind of option that every client selects in this session's permission requests.
    permission_kind: str
    # True if a rewind got no response, so that any turn may be in a backup instead.
    has_unconfirmed_rewind: bool = False
    steering_texts: list[str] = field(default_factory=list)
    # Prevents a user's edit between a revert's comparison and its rename.
    revert_lock: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass(eq=False)
class TurnState:
    name: str
    word_count: int
    action: str
    session: SessionState
    file: Path
    is_finished: bool = False
    is_rewound: bool = False
    max_shown_count: int = 0
    user_lines: list[str] = field(default_factory=list)

    @property
    def prompt(self):
        return f"<{self.name} {self.word_count} {self.action}>"

    def append_user_line(self):
        self.user_lines.append(f"user line {len(self.user_lines)}\n")
        with self.file.open("a") as file:
            file.write(self.user_lines[-1])


@dataclass
class Transcript:
    user_text: str = ""
    word_counts: Counter = field(default_factory=Counter)


def take_transcripts(editor):
    """Returns what `editor` has received, by session id. Fails on a lost or repeated word."""
    transcripts = {}
    for params in editor.get_calls("session/update"):
        transcript = transcripts.setdefault(params["sessionId"], Transcript())
        update = params["update"]
        if update["sessionUpdate"] == "user_message_chunk":
            transcript.user_text += update["content"]["text"]
        elif update["sessionUpdate"] == "agent_message_chunk":
            for turn_name, number in WORD_PATTERN.findall(update["content"]["text"]):
                assert int(number) == transcript.word_counts[turn_name], (turn_name, number)
                transcript.word_counts[turn_name] += 1
    editor.received.clear()
    return transcripts


def record_shown_words(transcripts, turns):
    for session_id, transcript in transcripts.items():
        for turn_name, word_count in transcript.word_counts.items():
            turn = turns[turn_name]
            assert turn.session.id == session_id, f"{turn} reached the session {session_id}"
            turn.max_shown_count = max(turn.max_shown_count, word_count)


def check_stored_turn(turn, transcript, backups):
    """A turn that a client has seen is in its session, or in a backup after a rewind."""
    candidates = [transcript]
    if turn.is_rewound:
        assert turn.prompt not in transcript.user_text, f"{turn} is still in its session"
        candidates = backups
    elif turn.session.has_unconfirmed_rewind:
        candidates += backups
    expected_count = turn.word_count if turn.is_finished else turn.max_shown_count
    assert not expected_count or any(
        turn.prompt in candidate.user_text and candidate.word_counts[turn.name] >= expected_count
        for candidate in candidates
    ), f"{turn} is lost"


def check_stored_steering(session, transcript, backups):
    stored_text = "".join(candidate.user_text for candidate in (transcript, *backups))
    assert [text for text in session.steering_texts if text not in stored_text] == []


def check_files(turn):
    """The user's lines remain, and no tool has run in a session that rejects every request."""
    text = turn.file.read_text() if turn.action == "edit" else ""
    assert text.endswith("".join(turn.user_lines)), f"{turn} has lost a user's line: {text!r}"
    if turn.session.permission_kind == "reject_once":
        has_run = AGENT_LINE in text or turn.file.with_suffix(".out").exists()
        assert not has_run, f"{turn} ran without an approval"


def check_model_context(session, turns, context):
    """`context` contains the session's finished turns, and no rewound or foreign turn."""
    for turn in turns:
        if turn.session is not session or turn.is_rewound:
            assert turn.prompt not in context, f"{turn} is in the context of {session.id}"
        elif turn.is_finished and not session.has_unconfirmed_rewind:
            assert turn.prompt in context, f"{turn} is missing from the model's context"
