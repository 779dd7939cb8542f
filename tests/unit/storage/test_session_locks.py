"""Session locks, and reading them without an event loop."""

import asyncio
import subprocess
import sys

from acp_server.storage.session_locks import SessionLock, read_locks
from acp_server.storage.store import open_store
from tests.unit.storage.helpers import copy_format_1_store, hold_write_lock, run_sql

FIRST, SECOND = {"pid": 1}, {"pid": 2}


async def test_lock_excludes_other_owners_until_it_is_released(store):
    async with open_store(store.path) as other:
        assert await store.locks.acquire("s", FIRST, bool) is None
        store.locks.publish("s", FIRST, {"state": "idle"})
        await store.flush()
        assert await other.locks.acquire("s", SECOND, bool) == FIRST
        other.locks.release("s")
        await other.flush()
        assert read_locks(store.path) == [SessionLock("s", FIRST, {"state": "idle"})]
        store.locks.release("s")
        await store.flush()
        assert await other.locks.acquire("s", SECOND, bool) is None


async def test_acquire_removes_the_locks_of_dead_owners(store):
    for session_id in ("s", "other"):
        store.locks.publish(session_id, FIRST, {})
    assert await store.locks.acquire("s", SECOND, lambda owner: False) is None
    assert await store.locks.list() == [SessionLock("s", SECOND, {})]


async def test_cancelled_acquire_leaves_no_lock(store):
    await store.locks.list()
    with hold_write_lock(store.path):
        task = asyncio.create_task(store.locks.acquire("s", FIRST, bool))
        await store.locks.list()
        task.cancel()
        await asyncio.wait([task])
    await store.flush()
    assert await store.locks.list() == []


def test_read_locks_neither_creates_nor_migrates(tmp_path):
    path = tmp_path / "a?b#%41.db"
    assert (read_locks(path), list(tmp_path.iterdir())) == ([], [])
    path.touch()
    assert read_locks(path) == []
    copy_format_1_store(path)
    run_sql(path, "INSERT INTO claims VALUES ('s', ?, ?)", b'{"pid":1}', b"{}")
    original = path.read_bytes()
    assert read_locks(path) == [SessionLock("s", FIRST, {})]
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (original, [path])


def test_module_imports_no_event_loop():
    code = (
        "import sys, acp_server.storage.session_locks; print({'anyio', 'asyncio'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
