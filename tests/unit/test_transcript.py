import copy
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_server.protocol.content import (
    AGENT_CHUNK,
    THOUGHT_CHUNK,
    TOOL_CALL_KINDS,
    TURN_NOTIFICATION,
    USER_CHUNK,
    build_text_chunk,
)
from acp_server.protocol.transcript import Transcript, compact_updates

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "transcripts"


def build_updates(kinds, required=None, **optional):
    return st.fixed_dictionaries(
        {"sessionUpdate": st.sampled_from(kinds), **(required or {})},
        optional={name: st.sampled_from(values) for name, values in optional.items()},
    )


BLOCKS = st.sampled_from(
    [
        {"type": "text", "text": "a"},
        {"type": "text", "text": ""},
        {"type": "text", "text": "b", "annotations": {}},
        {"type": "image", "mimeType": "image/png", "data": ""},
    ]
)
UPDATES = st.one_of(
    build_updates(
        [AGENT_CHUNK, THOUGHT_CHUNK, USER_CHUNK, "_vendor/event"],
        {"content": BLOCKS},
        messageId=[None, "1", "2"],
        _meta=[{"a": 1}],
    ),
    build_updates(
        TOOL_CALL_KINDS,
        {"toolCallId": st.sampled_from(["1", "plan"])},
        status=[None, "pending", "completed"],
        content=[None, [], [{"type": "terminal", "terminalId": "1"}]],
        _meta=[None, {}, {"a": 1}, {"a": None, "b": 2}, {"terminal_output": {"data": "x"}}],
    ),
    build_updates([TURN_NOTIFICATION], state=["started", "ended"], index=[0, 1]),
    build_updates(["_broker/rewound"], {"index": st.integers(0, 2)}),
    build_updates(["plan"], {"entries": st.lists(st.just({"content": "a"}), max_size=2)}),
    build_updates(["session_info_update", "usage_update"], title=[None, "a"], used=[1, 2]),
)


def load_fixture(name):
    return json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_text())


@pytest.mark.parametrize("name", sorted(path.stem for path in FIXTURE_DIRECTORY.glob("*.json")))
def test_fixture_reduces_to_expected_state(name):
    fixture = load_fixture(name)
    assert Transcript(fixture["updates"]).to_json() == fixture["expected"]
    assert Transcript(compact_updates(fixture["updates"])).to_json() == fixture["expected"]
    assert fixture == load_fixture(name)


@given(st.lists(UPDATES, max_size=20))
def test_compaction_preserves_transcript_and_is_idempotent(updates):
    original = copy.deepcopy(updates)
    compacted = list(compact_updates(updates))
    assert Transcript(compacted).to_json() == Transcript(updates).to_json()
    assert list(compact_updates(compacted)) == compacted
    assert len(compacted) <= len(updates)
    assert updates == original


def test_compaction_yields_one_update_per_item():
    compacted = compact_updates(load_fixture("tool_call_position")["updates"])
    assert list(compacted) == [
        build_text_chunk(AGENT_CHUNK, "a"),
        {"sessionUpdate": "tool_call", "toolCallId": "1", "title": "Read", "status": "completed"},
        {"sessionUpdate": "tool_call", "toolCallId": "2", "title": "Run"},
        build_text_chunk(AGENT_CHUNK, "bc"),
    ]


def test_compaction_bounds_joined_text():
    compacted = compact_updates([build_text_chunk(AGENT_CHUNK, "x" * 1024)] * 2500)
    assert [len(update["content"]["text"]) // 1024 for update in compacted] == [1024, 1024, 452]


def test_open_tool_calls_exclude_finished_calls():
    transcript = Transcript(load_fixture("tool_call_position")["updates"])
    assert [call["toolCallId"] for call in transcript.get_open_tool_calls()] == ["2"]
    assert Transcript().get_open_tool_calls() == []
