"""Session records, turns, and the operations on whole sessions."""

import random
import sqlite3
import string
import threading
from contextlib import closing
from dataclasses import replace

import anyio.to_thread
import pytest

from acp_server.protocol.content import AGENT_CHUNK, build_text_chunk
from acp_server.storage import erasure, writer_thread
from acp_server.storage.records import (
    SessionOrigin,
    TurnRecord,
    TurnState,
    derive_title,
    normalize_title,
)
from tests.unit.storage.helpers import (
    add_turn,
    count_rows,
    list_ids,
    make_session,
    read_store_bytes,
    read_texts,
    run_sql,
)


async def add_three_turns(store):
    store.sessions.save(make_session(turn_count=3))
    for index, word in enumerate(("alpha", "beta", "gamma")):
        await add_turn(store, "s", index, word, "ok")
        store.events.append("s", None, build_text_chunk(AGENT_CHUNK, f"after {index}"))


def test_titles_are_normalized_and_derived_from_the_first_line():
    assert normalize_title(" a\x1b\n b\ud800 ") == "a b"
    assert derive_title("\n first   line\nsecond") == "first line"
    assert derive_title("word " * 40) == " ".join(["word"] * 15) + "…"
    assert derive_title(" \n") is None


async def test_session_and_turn_round_trip(store):
    record = make_session(
        cwd="/caf\udce9",
        agent_session_id="a:b",
        origin=SessionOrigin.EXEC,
        title="Title",
        parent_id="parent",
        turn_count=2,
        config_options=[{"id": "model"}],
        additional_directories=["/extra"],
        usage={"totalTokens": 3},
        state_updates={"usage_update": {"used": 1}},
        driver_state={"text": "\ud83d"},
    )
    first = TurnRecord("t0", "s", 0, TurnState.RUNNING, {"any": [1]}, history_position=0)
    second = TurnRecord("t1", "s", 1, TurnState.FAILED, 7, error={"code": 1}, options={"a": 1})
    finished = replace(first, state=TurnState.COMPLETED, stop_reason="end_turn", ended_at=5.0)
    store.sessions.save(record)
    for turn in (first, second, finished):
        store.turns.save(turn)
    await store.flush()
    assert await store.sessions.get("s") == record
    assert await store.sessions.get("\ud800") is None
    assert await store.turns.list("s") == [finished, second]
    assert await store.turns.list("s", 1) == [second]


async def test_save_keeps_an_existing_title(store):
    store.sessions.save(make_session(title="First"))
    store.sessions.set_title("s", "Renamed")
    store.sessions.save(make_session(title="Stale", turn_count=4))
    await store.flush()
    record = await store.sessions.get("s")
    assert (record.title, record.turn_count) == ("Renamed", 4)


async def test_list_page_orders_and_filters(store, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    for record in (
        make_session("a", updated_at=1, turn_count=1, cwd=str(tmp_path / "link")),
        make_session("b", updated_at=2, title="Title", origin=SessionOrigin.EXEC),
        make_session("c", updated_at=2, turn_count=1, agent="qwen"),
        make_session("locked", updated_at=3),
        make_session("empty", updated_at=4),
    ):
        store.sessions.save(record)
    await store.locks.acquire("locked", {"pid": 1}, bool)
    assert await list_ids(store) == ["locked", "c", "b", "a"]
    assert await list_ids(store, 2, include_empty=True) == ["empty", "locked"]
    assert await list_ids(store, after=(2, "c")) == ["b", "a"]
    assert await list_ids(store, agent="qwen") == ["c"]
    assert await list_ids(store, cwd=str(tmp_path / "real")) == ["a"]
    assert await list_ids(store, exclude_origins=[SessionOrigin.EDITOR]) == ["b"]
    assert set(await store.sessions.list_directories()) == {"/project", str(tmp_path / "real")}
    assert await store.sessions.count() == 5


async def test_external_records_never_replace_stored_sessions(store):
    store.sessions.save(make_session("stored", updated_at=1))
    for updated_at in (2, 3):
        ids = ("stored", "kept", "removed")
        store.sessions.save_external(make_session(id_, updated_at=updated_at) for id_ in ids)
    store.sessions.delete_external(["stored", "removed"])
    await store.flush()
    assert await store.sessions.get_external_ids() == {"kept"}
    assert await store.sessions.get_update_times() == {"stored": None, "kept": 3}
    assert (await store.sessions.get("stored")).updated_at == 1


async def test_find_expired_applies_age_and_count(store):
    for number in range(4):
        store.sessions.save(make_session(str(number), updated_at=number, turn_count=3 - number))
    store.sessions.save_external([make_session("external", updated_at=0)])
    await store.flush()
    assert await store.sessions.find_expired("gemini", "/project", 1, None) == ["0"]
    assert await store.sessions.find_expired("gemini", "/project", None, 1) == ["0", "1"]
    assert await store.sessions.find_expired("qwen", "/project", 9, 1) == []


@pytest.mark.parametrize(("turn_count", "expected_count"), [(None, 3), (2, 2), (0, 0), (9, 3)])
async def test_fork_copies_a_prefix_that_outlives_its_parent(store, turn_count, expected_count):
    await add_three_turns(store)
    await store.sessions.fork("s", make_session("fork"), turn_count)
    parent_turns, parent_texts = await store.turns.list("s"), await read_texts(store)
    await store.sessions.delete("s")

    turns = await store.turns.list("fork")
    words = ["alpha", "beta", "gamma"]
    assert [turn.history_position for turn in turns] == list(range(expected_count))
    assert not {turn.id for turn in turns} & {turn.id for turn in parent_turns}
    assert (await store.sessions.get("fork")).turn_count == expected_count
    assert await read_texts(store, "fork") == parent_texts[: 3 * expected_count]
    assert (await store.agent_history.read("fork")).decode().split() == words[:expected_count]
    assert [word for word in words if await list_ids(store, query=word)] == words[:expected_count]


async def test_truncate_removes_later_turns_and_never_reuses_a_sequence(store):
    await add_three_turns(store)
    await store.flush()
    last_sequence = (await store.events.read_page("s"))[-1].sequence
    await store.turns.truncate("s", 1)
    assert [turn.id for turn in await store.turns.list("s")] == ["s-0"]
    assert (await store.sessions.get("s")).turn_count == 1
    assert await read_texts(store) == ["alpha", "ok", "after 0"]
    assert await list_ids(store, query="beta") == []

    await add_turn(store, "s", 1, "gamma")
    assert len(await store.events.read_page("s", last_sequence)) == 2
    assert await store.agent_history.get_position("s") == 2
    assert await store.agent_history.read("s") == b"alpha\ngamma\n"
    assert await store.agent_history.read("s", 1) == b"alpha\n"
    assert await store.agent_history.read("s", 0) == b""
    assert await list_ids(store, query="gamma ok") == ["s"]


async def test_delete_erases_the_text_from_the_file_the_index_and_the_wal(store, store_path):
    generator = random.Random(0)
    words = {"s": [], "kept": []}
    for session_id in words:
        store.sessions.save(make_session(session_id, title=f"{session_id}title"))
    for index in range(30):
        for session_id, session_words in words.items():
            new_words = ["".join(generator.choices(string.ascii_lowercase, k=20)) for _ in range(9)]
            session_words += new_words
            await add_turn(store, session_id, index, " ".join(new_words))
    await add_turn(store, "s", 30, "large " * 2000)
    store.blobs.put("s", b"blob")

    await store.sessions.delete("s")

    assert [count_rows(store_path, table) for table in ("blobs", "chunks", "chunk_data")] == [0] * 3
    run_sql(
        store_path, "INSERT INTO search_index (search_index, rank) VALUES ('integrity-check', 1)"
    )
    assert await list_ids(store, query=words["kept"][100]) == ["kept"]
    stored = read_store_bytes(store_path)
    # The index stores terms without the prefix that they share with their predecessor.
    assert [word for word in [*words["s"], "....stitle"] if word[4:].encode() in stored] == []
    assert words["kept"][0].encode() in stored


async def test_delete_erases_copies_left_by_page_rebalancing(store, store_path):
    generator = random.Random(5)
    words = {session_id: [] for session_id in ("a", "b", "kept")}
    for session_id in words:
        store.sessions.save(make_session(session_id))
    for index in range(150):
        session_id, word_count = generator.choice(list(words)), generator.randint(1, 30)
        new_words = [generator.randbytes(8).hex() for _ in range(word_count)]
        words[session_id] += new_words
        await add_turn(store, session_id, index, " ".join(new_words))
    await store.sessions.delete("a")
    await store.sessions.delete("b")
    await store.aclose()
    stored = read_store_bytes(store_path)
    assert [word for word in words["a"] + words["b"] if word[4:].encode() in stored] == []


async def test_wal_is_truncated_after_a_blocking_reader_ends(store, store_path, monkeypatch):
    truncated, original = threading.Event(), erasure.truncate_wal

    def truncate_wal(connection):
        if original(connection):
            truncated.set()
        return truncated.is_set()

    monkeypatch.setattr(erasure, "truncate_wal", truncate_wal)
    monkeypatch.setattr(writer_thread, "_ERASURE_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(writer_thread, "_RETRY_SECONDS", 0.005)
    await add_turn(store, "s", 0, "confidential")
    with closing(sqlite3.connect(store_path)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM turns").fetchall()
        await store.sessions.delete("s")
        assert not truncated.is_set()
    assert await anyio.to_thread.run_sync(truncated.wait, 10)
    assert b"confidential" not in read_store_bytes(store_path)
