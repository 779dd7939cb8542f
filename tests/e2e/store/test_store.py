"""The store's file: its permissions, its contents, and errors when it is unusable."""

import asyncio
import resource
import sqlite3
import stat
from contextlib import closing

import psutil
import pytest

from acp_clients.demo import scratch
from acp_server.storage import schema
from tests.support.editor import expect_error
from tests.support.environment import write_file


def run_query(environment, sql):
    with (
        closing(sqlite3.connect(environment.data_directory / "sessions.db")) as connection,
        connection,
    ):
        return connection.execute(sql).fetchall()


async def test_the_store_is_private_ordered_and_contains_no_secret(environment):
    server = {
        **environment.describe_mcp_server(),
        "env": [{"name": "TOKEN", "value": "mcp-secret-value"}],
    }
    editor = await environment.start_editor(env={"OTHER": "environment-value"})
    session = await editor.new_session(mcpServers=[server])
    for text in ("One", "Two"):
        await session.prompt(text)

    files = list(environment.data_directory.glob("sessions.db*"))
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    assert stat.S_IMODE(environment.data_directory.stat().st_mode) == 0o700
    stored = b"".join(file.read_bytes() for file in files)
    assert b"Scripted reply." in stored
    for secret in (scratch.API_KEY, "mcp-secret-value", "environment-value"):
        assert secret.encode() not in stored
    turn_indexes = run_query(environment, "SELECT turn_index FROM session_events ORDER BY sequence")
    assert turn_indexes == [(0,), (0,), (1,), (1,)]


async def test_several_processes_write_concurrently(faulty_environment):
    sessions = await asyncio.gather(
        *(faulty_environment.start_session("--no-daemon") for _ in range(4))
    )
    await asyncio.gather(*(session.prompt("flood 2000 10") for session in sessions))

    reader = await faulty_environment.start_editor()
    for session in sessions:
        await session.editor.quit()
        assert (await reader.open_session(session.id)).get_agent_text() == session.get_agent_text()


def create_newer_store(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
        connection.execute("PRAGMA user_version = 99")


def create_foreign_database(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE other (x)")


@pytest.mark.parametrize(
    ("create_file", "cause"),
    [
        (lambda path: path.write_bytes(b"not a database " * 500), "is damaged"),
        (create_newer_store, "newer Gemini Broker"),
        (create_foreign_database, "another program's"),
    ],
)
async def test_an_unusable_store_is_reported_and_not_modified(
    faulty_environment, create_file, cause
):
    path = write_file(faulty_environment.data_directory / "sessions.db", "")
    create_file(path)
    original_bytes = path.read_bytes()
    editor = await faulty_environment.start_editor()

    assert cause in (await expect_error(editor.new_session())).message
    assert cause in faulty_environment.run_cli("sessions", "list").stderr
    assert path.read_bytes() == original_bytes

    path.rename(path.with_name("backup"))
    assert (await (await editor.new_session()).prompt("echo"))["stopReason"] == "end_turn"


async def test_a_full_disk_ends_the_turn_and_loses_nothing_that_was_shown(faulty_environment):
    session = await faulty_environment.start_session()
    await session.prompt("echo before")
    daemon = psutil.Process(faulty_environment.get_daemon_status()["pid"])
    max_file_bytes = (
        faulty_environment.data_directory / "sessions.db-wal"
    ).stat().st_size + 100_000
    daemon.rlimit(resource.RLIMIT_FSIZE, (max_file_bytes, resource.RLIM_INFINITY))

    assert "disk may be full" in (await expect_error(session.prompt("flood 5000 200"))).message
    assert "disk may be full" in (await expect_error(session.prompt("echo no"))).message

    daemon.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    await session.prompt("echo after")
    await session.editor.quit()
    assert (
        await (await faulty_environment.start_editor()).open_session(session.id)
    ).get_agent_text() == session.get_agent_text()
