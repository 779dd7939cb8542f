"""Splitting of a byte stream into lines."""

from hypothesis import given
from hypothesis import strategies as st

from acp_server.jsonrpc.framing import LineFramer, OversizedLine


@given(st.lists(st.binary(max_size=30).map(lambda raw: raw.replace(b"\n", b""))), st.data())
def test_lines_do_not_depend_on_chunk_boundaries(lines, data):
    stream = b"".join(line + b"\n" for line in lines)
    offsets = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    framer = LineFramer(limit=20)
    chunks = [stream[a:b] for a, b in zip([0, *offsets], [*offsets, len(stream)], strict=True)]
    frames = [
        "too long" if isinstance(frame, OversizedLine) else frame
        for chunk in chunks
        for frame in framer.split_lines(chunk)
    ]
    assert frames == [
        "too long" if len(line) > 20 else line for line in lines if len(line) > 20 or line.strip()
    ]


def test_a_long_line_is_reported_before_it_ends():
    assert list(LineFramer(limit=4).split_lines(b"12345")) == [OversizedLine(b"12345")]
