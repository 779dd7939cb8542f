"""JSON encoding and decoding."""

import tracemalloc

import pytest
from hypothesis import given

from acp_server.jsonrpc.codec import decode, encode, encode_line
from tests.support.strategies import any_json


@given(any_json)
def test_json_round_trips_with_lone_surrogates(value):
    decoded = decode(encode(value))
    assert encode(decode(encode(decoded))) == encode(decoded)
    assert decode(b'"\\ud83d"') == "\ud83d"
    assert encode("\ud83d") == b'"\\ud83d"'
    assert encode_line("\ud83d") == b'"\\ud83d"\n'


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"{", "Expecting"),
        (b'"\xff"', "utf-8"),
        (b"NaN", "NaN is not JSON"),
        (b"[" * 2**20, "too deeply"),
    ],
    ids=len,
)
def test_invalid_json_raises_value_error(data, cause):
    with pytest.raises(ValueError, match=cause):
        decode(data)


def test_encoded_lines_take_little_more_memory_than_their_length():
    """The queues are bounded by the sum of their lines' lengths."""
    tracemalloc.start()
    try:
        lines = [encode_line({"text": "x" * 200}) for _ in range(1000)]
        allocated_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert allocated_bytes < 3 * sum(map(len, lines))
