"""Events, compaction and blobs."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acp_server.protocol.content import AGENT_CHUNK, build_text_chunk, join_chunks
from acp_server.storage.chunking import MAX_CHUNK_BYTES, MIN_CHUNK_BYTES, split_chunks
from acp_server.storage.compaction import apply_compaction, plan_compaction
from acp_server.storage.errors import StorageError
from tests.unit.storage.helpers import count_rows, make_session, read_texts, run_sql


async def append_texts(store, turn_index, *texts):
    for text in texts:
        store.events.append("s", turn_index, build_text_chunk(AGENT_CHUNK, text))
    await store.flush()


async def test_pages_are_bounded_by_expanded_size(store):
    texts = ["a\ud83d", "b", "\udc00" + "c" * 50_000, "d" * 6000, "e" * 6000, "f"]
    await append_texts(store, None, *texts)
    pages, after = [], 0
    while page := await store.events.read_page("s", after, max_bytes=10_000):
        pages.append([event.update["content"]["text"] for event in page])
        after = page[-1].sequence
    assert pages == [texts[:2], texts[2:3], texts[3:4], texts[4:]]


async def test_batch_larger_than_one_statement_keeps_its_order(store):
    texts = [str(number) for number in range(1234)]
    await append_texts(store, 0, *texts)
    assert await read_texts(store) == texts


async def test_compaction_replaces_a_turn_in_its_position(store):
    await append_texts(store, 0, "a", "b" * 5000, "c")
    await append_texts(store, None, "between")
    await append_texts(store, 1, "d", "e")
    for transform in (join_chunks, iter):
        await store.events.compact_turn("s", 0, transform)
        assert await read_texts(store) == [f"a{'b' * 5000}c", "between", "d", "e"]
        assert count_rows(store.path, "blobs") == 1
    assert await store.events.read_turn("s", 1) == [
        build_text_chunk(AGENT_CHUNK, text) for text in "de"
    ]


async def test_compaction_rejects_more_events_than_it_read(store):
    await append_texts(store, 0, "a")
    with pytest.raises(ValueError, match="returned 2 events, expected at most 1"):
        await store.events.compact_turn("s", 0, lambda updates: list(updates) * 2)
    assert await read_texts(store) == ["a"]


async def test_compaction_respects_writes_made_after_its_read(store):
    await append_texts(store, 0, "a", "b")
    plan = await store._readers.run(plan_compaction, "s", 0, join_chunks)
    await append_texts(store, 0, "late")
    await store._writer.run(apply_compaction, plan)
    assert await read_texts(store) == ["ab", "late"]

    await store.turns.truncate("s", 0)
    await append_texts(store, 0, "x", "y")
    await store._writer.run(apply_compaction, plan)
    assert await read_texts(store) == ["x", "y"]


async def test_edits_of_a_large_file_share_chunks_across_events_and_history(store):
    generator = random.Random(0)
    lines = [f'x = "{generator.randbytes(24).hex()}"\n' for _ in range(10_000)]
    for index in range(8):
        old_text = "".join(lines)
        lines[generator.randrange(len(lines))] = f"edit {index}\n"
        update = {"toolCallId": str(index), "oldText": old_text, "newText": "".join(lines)}
        history_entry = json.dumps({"originalContent": old_text}).encode()
        store.events.append("s", index, update)
        store.agent_history.append("s", history_entry)
    await store.flush()
    assert await store.events.read_turn("s", 7) == [update]
    assert (await store.agent_history.read("s")).endswith(history_entry)
    [(stored_bytes,)] = run_sql(store.path, "SELECT sum(length(data)) FROM chunk_data")
    assert stored_bytes < 2 * len(old_text)

    await store.turns.truncate("s", 1)
    assert (await store.events.read_turn("s", 0))[0]["newText"].count("edit") == 1


async def test_history_is_read_whole_up_to_any_position(store):
    large = b"large" * 2000
    entries = [large, b"a\0b", b"", b"\xff\xfe", large, large + b"!", "é\n".encode()]
    for entry in entries:
        store.agent_history.append("s", entry)
        store.agent_history.append("other", b"other")
    await store.flush()

    for end_position in (*range(len(entries) + 1), None):
        assert await store.agent_history.read("s", end_position) == b"".join(entries[:end_position])


async def test_blob_is_deleted_with_its_last_reference(store):
    digest = store.blobs.put("s", b"content")
    assert store.blobs.put("s", b"content") == digest
    await store.sessions.fork("s", make_session("fork"))
    await store.sessions.delete("s")
    for expected in (b"content", None):
        store.blobs.release("fork", digest)
        await store.flush()
        assert await store.blobs.get(digest) == expected
    assert count_rows(store.path, "chunk_data") == 0


@pytest.mark.parametrize("data", [b"", bytes(3 * MAX_CHUNK_BYTES)], ids=["empty", "repetitive"])
async def test_blob_round_trip(store, data):
    digest = store.blobs.put("s", data)
    await store.flush()
    assert await store.blobs.get(digest) == data


@pytest.mark.parametrize("sql", ["DELETE FROM chunk_data", "UPDATE chunk_data SET data = x'00'"])
async def test_damaged_blob_is_reported(store, sql):
    await append_texts(store, 0, "a" * 5000)
    run_sql(store.path, sql)
    with pytest.raises(StorageError, match="is damaged"):
        await store.events.read_page("s")


@settings(max_examples=25)
@given(seed=st.integers(0, 99), size=st.integers(0, 200_000), prefix=st.binary(max_size=50))
def test_chunks_cover_the_data_and_resynchronize_after_an_insertion(seed, size, prefix):
    data = random.Random(seed).randbytes(size)
    chunks = [bytes(part) for part in split_chunks(data)]
    assert b"".join(chunks) == data
    assert all(MIN_CHUNK_BYTES <= len(part) <= MAX_CHUNK_BYTES for part in chunks[:-1])
    assert len(set(map(bytes, split_chunks(prefix + data))) - set(chunks)) <= 3
