"""Queueing, flushing and failures of the store as a whole."""

import asyncio
import os
import stat
import threading

import pytest

from acp_server.protocol.content import AGENT_CHUNK, build_text_chunk
from acp_server.storage import schema, writer_thread
from acp_server.storage.errors import StorageError
from acp_server.storage.store import open_store
from tests.unit.storage.helpers import hold_write_lock, make_session, read_texts, run_sql


def append_text(store, text, session_id="s"):
    store.events.append(session_id, 0, build_text_chunk(AGENT_CHUNK, text))


async def limit_file_size(store):
    """Makes SQLite report a full disk. Returns a function that removes the limit."""

    def set_limit(connection):
        connection.execute("PRAGMA max_page_count = 1")
        return lambda: connection.execute("PRAGMA max_page_count = 1000000")

    return await store._writer.run(set_limit)


async def test_file_is_created_on_first_use_and_is_private(tmp_path):
    directory = tmp_path / "data"
    async with open_store(directory / "sessions.db") as store:
        await store.flush(durable=True)
        assert not directory.exists()
        append_text(store, "first")
        await store.flush()
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
        assert [stat.S_IMODE(file.stat().st_mode) for file in directory.iterdir()] == [0o600] * 3


async def test_writes_snapshot_their_values_and_are_committed_on_close(store_path):
    record, update = make_session(usage={"tokens": 1}), build_text_chunk(AGENT_CHUNK, "original")
    async with open_store(store_path) as store:
        store.sessions.save(record)
        store.events.append("s", None, update)
        record.usage["tokens"], update["content"]["text"] = 2, "changed"
    with pytest.raises(StorageError, match="is closed"):
        await store.sessions.delete("s")
    async with open_store(store_path) as store:
        assert (await store.sessions.get("s")).usage == {"tokens": 1}
        assert await read_texts(store) == ["original"]


async def test_writes_are_committed_without_a_flush(store, monkeypatch):
    committed = threading.Event()
    monkeypatch.setattr(store._writer._queue, "release_bytes", lambda size: committed.set())
    append_text(store, "unflushed")
    assert await asyncio.to_thread(committed.wait, 10)
    assert await read_texts(store) == ["unflushed"]


async def test_flush_does_not_suspend_when_nothing_is_pending(store):
    append_text(store, "text")
    await store.flush()
    with pytest.raises(StopIteration):
        store.flush().send(None)


async def test_only_a_durable_flush_syncs_the_wal(store, monkeypatch):
    synced_inodes = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced_inodes.append(os.fstat(fd).st_ino))
    append_text(store, "text")
    await store.flush()
    assert synced_inodes == []
    await store.flush(durable=True)
    assert synced_inodes == [os.stat(f"{store.path}-wal").st_ino]


async def test_flush_waits_for_the_write_lock_while_reads_continue(store):
    append_text(store, "before")
    await store.flush()
    sql = "PRAGMA busy_timeout"
    assert await store._writer.run(lambda db: db.execute(sql).fetchone()) == (60_000,)
    with hold_write_lock(store.path):
        append_text(store, "during")
        flush = asyncio.create_task(store.flush())
        assert await read_texts(store) == ["before"]
        await store.import_legacy_sessions()
        assert not flush.done()
        assert store.pending_bytes > len("during")
    await flush
    assert (await read_texts(store), store.pending_bytes) == (["before", "during"], 0)


async def test_flush_fails_after_the_lock_timeout_and_then_retries(store_path):
    async with open_store(store_path, lock_timeout=0.01) as store:
        await store.sessions.count()
        with hold_write_lock(store_path):
            append_text(store, "kept")
            with pytest.raises(StorageError, match="database is locked"):
                await store.flush()
        await store.flush()
        assert await read_texts(store) == ["kept"]


async def test_writes_stay_queued_while_the_disk_is_full(store):
    remove_limit = await limit_file_size(store)
    texts = [f"{number:01000}" for number in range(50)]
    for text in texts:
        append_text(store, text)
    for request in (store.flush, store.flush, lambda: store.turns.truncate("s", 0)):
        with pytest.raises(StorageError, match="disk may be full"):
            await request()
    remove_limit()
    await store.flush()
    assert await read_texts(store) == texts


async def test_delete_discards_failing_and_later_writes_of_its_session_only(store):
    await limit_file_size(store)
    append_text(store, "other", "other")
    for _ in range(50):
        append_text(store, "x" * 1000)
    await store.sessions.delete("s")
    store.sessions.save(make_session())
    await store.flush()
    assert (await store.sessions.get("s"), await read_texts(store)) == (None, [])
    assert (await read_texts(store, "other"), store.pending_bytes) == (["other"], 0)

    await store.locks.acquire("s", {"pid": 1}, bool)
    append_text(store, "reopened")
    await store.flush()
    assert await read_texts(store) == ["reopened"]


async def test_invalid_write_is_logged_and_does_not_block_the_queue(store, caplog):
    append_text(store, "first")
    append_text(store, "invalid", "\ud800")
    append_text(store, "second")
    await store.flush()
    assert await read_texts(store) == ["first", "second"]
    assert [record.name for record in caplog.records] == [writer_thread.__name__]


def make_newer_store(path):
    run_sql(path, f"PRAGMA application_id = {schema.APPLICATION_ID}")
    run_sql(path, "PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("create_file", "expected"),
    [
        (lambda path: path.write_bytes(b"not a database " * 500), "is damaged"),
        (make_newer_store, "format 99, from a newer Gemini Broker"),
        (lambda path: run_sql(path, "CREATE TABLE other (x)"), "another program's database"),
    ],
)
async def test_unusable_file_is_reported_and_unchanged(store, store_path, create_file, expected):
    create_file(store_path)
    original = store_path.read_bytes()
    append_text(store, "queued")
    for request in (store.flush, store.sessions.count):
        with pytest.raises(StorageError) as raised:
            await request()
        assert expected in raised.value.message
        assert store.path in raised.value.message
    assert store_path.read_bytes() == original

    store_path.rename(store_path.with_name("backup"))
    await store.flush()
    assert await read_texts(store) == ["queued"]


async def test_several_stores_create_and_write_one_file_concurrently(store_path):
    expected = [str(number) for number in range(20)]

    async def write_session(session_id):
        async with open_store(store_path) as store:
            for text in expected:
                append_text(store, text, session_id)
                await store.flush()
            return await read_texts(store, session_id)

    assert await asyncio.gather(*map(write_session, "abc")) == [expected] * 3
