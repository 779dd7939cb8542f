"""Builders and probes shared by the storage tests."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

from acp_server.protocol.content import AGENT_CHUNK, USER_CHUNK, build_text_chunk
from acp_server.storage.records import SessionRecord, TurnRecord, TurnState

FORMAT_1_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "format1"


def make_session(session_id="s", **fields):
    return SessionRecord(session_id, **{"cwd": "/project", "agent": "gemini", **fields})


async def add_turn(store, session_id, index, prompt, reply="Done."):
    """Stores a completed, indexed turn with one agent history entry."""
    turn_id = f"{session_id}-{index}"
    store.turns.save(
        TurnRecord(turn_id, session_id, index, TurnState.COMPLETED, history_position=index)
    )
    store.events.append(session_id, index, build_text_chunk(USER_CHUNK, prompt))
    store.events.append(session_id, index, build_text_chunk(AGENT_CHUNK, reply))
    store.agent_history.append(session_id, f"{prompt}\n".encode())
    await store.events.compact_turn(session_id, index, iter)


async def read_texts(store, session_id="s"):
    return [event.update["content"]["text"] for event in await store.events.read_page(session_id)]


async def list_ids(store, limit=50, **filters):
    return [record.id for record in await store.sessions.list_page(limit, **filters)]


def run_sql(path, sql, *values):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(sql, values).fetchall()


def count_rows(path, table):
    return run_sql(path, f"SELECT count(*) FROM {table}")[0][0]


@contextmanager
def hold_write_lock(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def read_store_bytes(path):
    """Returns the database and its WAL. Closing the file drops this process's locks on it."""
    return b"".join(file.read_bytes() for file in (path, Path(f"{path}-wal")) if file.exists())


def copy_format_1_store(path):
    shutil.copyfile(FORMAT_1_DIRECTORY / "sessions.db", path)
