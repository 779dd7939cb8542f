"""The store on a network file system. The mount table is simulated."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import anyio
import psutil
import pytest

from acp_server import platforms
from acp_server.storage.errors import StorageError
from acp_server.storage.session_locks import get_default_store_path
from acp_server.storage.store import open_store
from tests.unit.storage.helpers import add_turn, make_session, read_texts, run_sql

OTHER_HOST_SCRIPT = """
import anyio, sys
from acp_server.storage.store import open_store

async def main():
    async with open_store(sys.argv[1]) as store:
        store.locks.publish("s", {"pid": 1, "hostname": "other"}, {})
        await store.flush()
        print(flush=True)
        sys.stdin.read()

anyio.run(main)
"""


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """Returns a function that sets the type and the options of the file system of `tmp_path`."""
    root = SimpleNamespace(mountpoint="/", fstype="ext4", opts="rw")

    def set_file_system(file_system, options="rw"):
        entry = SimpleNamespace(mountpoint=str(tmp_path), fstype=file_system, opts=options)
        monkeypatch.setattr(psutil, "disk_partitions", lambda all: [root, entry])

    return set_file_system


def get_journal_mode(path):
    return run_sql(path, "PRAGMA journal_mode")[0][0]


def test_the_innermost_mount_of_the_real_path_applies(mount, tmp_path, tmp_path_factory):
    mount("nfs4")
    link = tmp_path_factory.mktemp("local") / "link"
    link.symlink_to(tmp_path)
    assert platforms.is_on_network_file_system(f"{link}/missing/sessions.db")
    assert not platforms.is_on_network_file_system(f"{tmp_path}-other/sessions.db")


async def test_a_new_store_has_no_wal_and_erases_deleted_text(mount, store_path):
    mount("nfs")
    async with open_store(store_path) as store:
        store.sessions.save(make_session())
        await add_turn(store, "s", 0, "a-private-prompt")
        await store.flush(durable=True)
        assert await read_texts(store) == ["a-private-prompt", "Done."]
        assert list(store_path.parent.glob("*-[ws][ah][lm]")) == []
        await store.sessions.delete("s")
    assert b"a-private-prompt" not in store_path.read_bytes()


async def test_a_wal_store_is_converted_permanently(mount, store_path):
    async with open_store(store_path) as store:
        store.sessions.save(make_session())
        await add_turn(store, "s", 0, "First")
    assert get_journal_mode(store_path) == "wal"

    for file_system in ("nfs4", "ext4"):  # The second is the view of the file server.
        mount(file_system)
        async with open_store(store_path) as store:
            results = await anyio.gather(*(read_texts(store) for _ in range(4)))
            assert list(results) == [["First", "Done."]] * 4
        assert get_journal_mode(store_path) == "delete"


async def test_a_store_that_is_open_in_wal_mode_is_refused(mount, store_path):
    async with open_store(store_path) as store:
        await store.sessions.count()
    mount("nfs4")
    async with open_store(store_path, lock_timeout=0.05) as store:
        with closing(sqlite3.connect(store_path)) as other_connection:
            other_connection.execute("SELECT * FROM claims").fetchall()
            with pytest.raises(StorageError, match="Stop the other brokers"):
                await store.sessions.count()
        assert await store.sessions.count() == 0


async def test_a_lock_of_another_host_holds_until_its_process_dies(store, store_path):
    def acquire_lock():
        return store.locks.acquire("s", {"pid": 2, "hostname": "local"}, lambda owner: False)

    command = [sys.executable, "-c", OTHER_HOST_SCRIPT, store_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        for _ in range(2):
            assert await acquire_lock() == {"pid": 1, "hostname": "other"}
        process.kill()
    assert await acquire_lock() is None


@pytest.mark.parametrize(
    ("file_system", "options", "second_name"),
    [
        ("nfs4", "rw,local_lock=none", "sessions.db"),
        ("nfs", "rw,nolock,local_lock=all", "sessions-second.db"),
        ("fuse.sshfs", "rw", "sessions-second.db"),
    ],
)
def test_hosts_share_a_store_only_with_shared_locks(
    mount, isolated_home, monkeypatch, file_system, options, second_name
):
    mount(file_system, options)
    names = []
    for hostname in ("first", "second", "first"):
        monkeypatch.setattr(platforms, "get_hostname", lambda hostname=hostname: hostname)
        names.append(Path(get_default_store_path()).name)
    assert names == ["sessions.db", second_name, "sessions.db"]
