"""Joining of text chunks."""

from hypothesis import given
from hypothesis import strategies as st

from acp_server.protocol.content import build_text_chunk, join_chunks


def test_joined_chunks_have_a_maximum_length():
    joined = list(join_chunks([build_text_chunk("agent_message_chunk", "x" * 2**19)] * 5))
    assert [len(update["content"]["text"]) for update in joined] == [2**20, 2**20, 2**19]


@given(
    st.lists(st.tuples(st.sampled_from(["agent_message_chunk", "agent_thought_chunk"]), st.text()))
)
def test_joining_preserves_the_text_and_kind_of_each_chunk(pairs):
    joined = list(join_chunks(build_text_chunk(kind, text) for kind, text in pairs))
    characters = [
        (update["sessionUpdate"], character)
        for update in joined
        for character in update["content"]["text"]
    ]
    assert characters == [(kind, character) for kind, text in pairs for character in text]
    kinds = [update["sessionUpdate"] for update in joined]
    assert all(kinds[n] != kinds[n - 1] for n in range(1, len(kinds)))
