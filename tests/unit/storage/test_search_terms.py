"""Long text is indexed in slices."""

import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_server.protocol.content import USER_CHUNK, build_text_chunk
from acp_server.storage.search_terms import MessageText, extract_terms


def collect_text(text):
    message_text = MessageText()
    message_text.add_update(build_text_chunk(USER_CHUNK, text))
    return message_text


@pytest.mark.parametrize("separator", [" ", "\n", "。"])
def test_no_term_is_lost_at_the_end_of_a_slice(separator):
    text = separator.join(f"word{index}漢{chr(0x4E00 + index % 20000)}" for index in range(60_000))
    assert collect_text(text).extract_terms() >= extract_terms(text)


def test_indexing_takes_less_memory_than_twice_the_text():
    text = "repeated " * 500_000
    message_text = collect_text(text)
    tracemalloc.start()
    terms = message_text.extract_terms()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ("repeated" in terms, peak_bytes < 2 * len(text)) == (True, True)


@given(st.text(st.characters(codec="ascii")) | st.text("aB_ ", min_size=70))
def test_ascii_text_has_the_same_terms_beside_other_text(text):
    assert extract_terms(text) | {"é"} == extract_terms(f"{text} é")
