"""Joining a backlog of text chunks."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_server.protocol.backlog import MIN_BACKLOG_MESSAGES, join_backlog
from acp_server.protocol.content import AGENT_CHUNK, THOUGHT_CHUNK, USER_CHUNK, build_text_chunk
from acp_server.protocol.transcript import Transcript
from tests.support.environment import merge_dicts


def build_message(text="a", kind=AGENT_CHUNK, session_id="s", message_id=None):
    update = build_text_chunk(kind, text) | ({"messageId": message_id} if message_id else {})
    params = {"sessionId": session_id, "update": update}
    return {"jsonrpc": "2.0", "method": "session/update", "params": params}


def build_messages(count):
    return [build_message() for _ in range(count)]


def test_chunks_are_joined_only_in_a_backlog():
    count = MIN_BACKLOG_MESSAGES

    assert list(join_backlog(build_messages(count - 1))) == build_messages(count - 1)
    assert list(join_backlog(build_messages(count))) == [build_message("a" * count)]


@pytest.mark.parametrize(
    "changes",
    [
        {"id": 1},
        {"method": "_vendor/update"},
        {"params": None},
        {"params": {"_meta": {"tokens": 1}}},
        {"params": {"update": []}},
        {"params": {"update": {"_meta": {"tokens": 1}}}},
        {"params": {"update": {"sessionUpdate": USER_CHUNK}}},
        {"params": {"update": {"content": "text"}}},
        {"params": {"update": {"content": {"text": 1}}}},
        {"params": {"update": {"content": {"annotations": {}}}}},
    ],
)
def test_other_messages_pass_through_in_order(changes):
    others = [merge_dicts(build_message(), changes) for _ in range(2)]

    joined = join_backlog([*build_messages(40), *copy.deepcopy(others), *build_messages(40)])

    assert list(joined) == [build_message("a" * 40), *others, build_message("a" * 40)]


def reduce_session(messages, session_id):
    params = [message["params"] for message in messages]
    return Transcript(
        item["update"] for item in params if item["sessionId"] == session_id
    ).to_json()


@given(
    st.lists(
        st.tuples(
            st.text(max_size=3),
            st.sampled_from([AGENT_CHUNK, THOUGHT_CHUNK]),
            st.sampled_from(["s", "t"]),
            st.sampled_from([None, "m", "n"]),
        )
    )
)
def test_joining_keeps_each_sessions_transcript(chunks):
    messages = [*(build_message(*chunk) for chunk in chunks), *build_messages(MIN_BACKLOG_MESSAGES)]

    joined = list(join_backlog(copy.deepcopy(messages)))

    assert len(joined) <= len(chunks) + 1
    for session_id in ("s", "t"):
        assert reduce_session(joined, session_id) == reduce_session(messages, session_id)
