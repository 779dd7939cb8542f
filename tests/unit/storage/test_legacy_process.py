"""A format 1 process that keeps using the store after the migration."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from acp_server.protocol.content import AGENT_CHUNK, USER_CHUNK, build_text_chunk
from acp_server.storage.records import TurnState
from tests.unit.storage.helpers import (
    add_turn,
    copy_format_1_store,
    hold_write_lock,
    list_ids,
    make_session,
    read_texts,
)

OLD_OWNER, NEW_OWNER = {"pid": 1}, {"pid": 2}
TURN_STARTED = {"sessionUpdate": "_broker/turn", "state": "started"}
TURN_ENDED = {"sessionUpdate": "_broker/turn", "state": "ended", "stopReason": "end_turn"}


class LegacyProcess:
    """Runs format 1's statements on one connection that stays open."""

    def __init__(self, connection):
        self.execute = connection.execute

    def save_session(self, session_id, prompts=0, parent=None, adopted=True):
        self.execute(
            f"INSERT INTO sessions VALUES ({', '.join('?' * 12)}) ON CONFLICT (id) DO UPDATE SET"
            " updated_at = excluded.updated_at, prompts = excluded.prompts",
            (
                *(session_id, "/project", time.time(), time.time(), None, parent),
                *(prompts, 0, adopted, "gemini", b"{}", "/project"),
            ),
        )

    def open_session(self, session_id):
        self.save_session(session_id)
        values = (session_id, json.dumps(OLD_OWNER).encode(), b"{}")
        self.execute("INSERT OR REPLACE INTO claims VALUES (?, ?, ?)", values)

    def release_session(self, session_id):
        self.execute("DELETE FROM claims WHERE session = ?", (session_id,))

    def read_events(self, session_id):
        rows = self.execute("SELECT body FROM events WHERE session = ? ORDER BY seq", (session_id,))
        return [json.loads(body) for (body,) in rows]

    def append_events(self, session_id, *updates):
        for number, update in enumerate(updates, len(self.read_events(session_id)) + 1):
            values = (session_id, number, json.dumps(update).encode())
            self.execute("INSERT OR REPLACE INTO events VALUES (?, ?, ?)", values)

    def run_turn(self, session_id, text):
        self.append_events(session_id, TURN_STARTED, build_text_chunk(USER_CHUNK, text), TURN_ENDED)
        sql = "INSERT INTO agent_log (session, body) VALUES (?, ?)"
        self.execute(sql, (session_id, text.encode()))
        self.save_session(session_id, self.read_events(session_id).count(TURN_STARTED))


@pytest.fixture
def legacy(store_path):
    copy_format_1_store(store_path)
    with closing(sqlite3.connect(store_path, isolation_level=None)) as connection:
        connection.execute("PRAGMA synchronous = NORMAL")
        process = LegacyProcess(connection)
        process.open_session("s")
        process.run_turn("s", "before")
        yield process


async def test_open_session_stays_with_its_owner_and_is_moved_after_release(legacy, store):
    assert await store.locks.acquire("s", NEW_OWNER, bool) == OLD_OWNER
    assert await read_texts(store) == ["before"]
    [first_turn] = await store.turns.list("s")
    with hold_write_lock(store.path):
        await store.import_legacy_sessions()
    store.sessions.set_title("s", "Renamed")
    await store.flush()

    legacy.run_turn("s", "after")
    await store.import_legacy_sessions()
    assert await read_texts(store) == ["before", "after"]
    assert len(legacy.read_events("s")) == 6

    legacy.run_turn("s", "last")
    legacy.release_session("s")
    assert await store.locks.acquire("s", NEW_OWNER, bool) is None
    assert await store.agent_history.read("s") == b"beforeafterlast"
    assert await list_ids(store, query="renamed last before") == ["s"]
    assert (await store.turns.list("s"))[0].id == first_turn.id
    assert legacy.read_events("s") == []
    [(session_id, owner, _)] = legacy.execute("SELECT * FROM claims")
    assert (session_id, json.loads(owner.decode())) == ("s", NEW_OWNER)


async def test_sessions_created_after_the_migration_are_imported(legacy, store):
    await store.sessions.count()
    legacy.run_turn("new", "created")
    legacy.save_session("pointer", adopted=False)
    await store.import_legacy_sessions()
    assert await read_texts(store, "new") == ["created"]
    assert (await store.sessions.get("pointer")).is_external


async def test_new_fork_is_not_moved_before_its_owner_locks_it(legacy, store):
    legacy.save_session("fork", parent="s")
    legacy.run_turn("fork", "copied")
    assert await read_texts(store, "fork") == ["copied"]
    assert len(legacy.read_events("fork")) == 3


async def test_deletion_by_the_owner_removes_the_copy(legacy, store):
    assert await read_texts(store) == ["before"]
    legacy.execute("DELETE FROM sessions WHERE id = 's'")
    await store.import_legacy_sessions()
    assert (await store.sessions.get("s"), await read_texts(store)) == (None, [])


async def test_reused_id_keeps_both_histories(legacy, store):
    store.sessions.save(make_session("shared", turn_count=1))
    await add_turn(store, "shared", 0, "newer")
    legacy.open_session("shared")
    legacy.run_turn("shared", "older")
    await store.import_legacy_sessions()
    legacy.release_session("shared")
    await store.import_legacy_sessions()
    [record] = await store.sessions.list_page(9, query="older")
    assert (record.parent_id, record.agent_session_id) == ("shared", "shared")
    assert await read_texts(store, record.id) == ["older"]
    assert await read_texts(store, "shared") == ["newer", "Done."]


async def test_turn_of_a_crashed_owner_is_cancelled_with_its_open_tool_calls(legacy, store):
    await store.sessions.count()
    calls = [
        {"sessionUpdate": "tool_call", "toolCallId": "open"},
        {"sessionUpdate": "tool_call", "toolCallId": "done", "status": "in_progress"},
        {"sessionUpdate": "tool_call_update", "toolCallId": "done", "status": "completed"},
    ]
    legacy.append_events("s", build_text_chunk(AGENT_CHUNK, "between"), TURN_STARTED, *calls)
    assert await store.locks.acquire("s", NEW_OWNER, lambda owner: False) is None
    [turn] = await store.turns.list("s", 1)
    failure = {"sessionUpdate": "tool_call_update", "toolCallId": "open", "status": "failed"}
    assert (turn.state, turn.stop_reason) == (TurnState.CANCELLED, "cancelled")
    assert await store.events.read_turn("s", 1) == [*calls, failure]
    assert [event.turn_index for event in await store.events.read_page("s")][:3] == [0, None, 1]
