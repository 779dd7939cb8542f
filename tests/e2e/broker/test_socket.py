"""The daemon's socket across an upgrade and a restart."""

import asyncio
import itertools
import shutil

from tests.support.editor import expect_error
from tests.support.environment import kill_process, write_file
from tests.support.programs import ROOT


async def test_a_new_version_runs_beside_the_old_daemon(faulty_environment):
    old_session = await faulty_environment.start_session()
    await old_session.prompt("echo kept")
    shutil.copytree(ROOT / "acp_server", faulty_environment.root / "new" / "acp_server")
    write_file(
        faulty_environment.root / "new" / "acp_server" / "__init__.py", '__version__ = "99.0.0"'
    )

    editor = await faulty_environment.start_editor(
        env={"PYTHONPATH": str(faulty_environment.root / "new")}
    )

    assert editor.initialize_response["agentInfo"]["version"] == "99.0.0"
    assert (await expect_error(editor.open_session(old_session.id))).data[
        "pid"
    ] == faulty_environment.get_daemon_status()["pid"]
    assert (await old_session.prompt("echo also"))["stopReason"] == "end_turn"
    await old_session.request("close")
    assert (await editor.open_session(old_session.id)).get_agent_text() == "echo keptecho also"
    await editor.request("_broker/stop")


async def test_a_client_retries_closed_connections_and_uses_the_next_daemon(faulty_environment):
    await (await faulty_environment.start_editor()).quit()
    [path] = faulty_environment.list_sockets()
    await kill_process(faulty_environment.get_daemon_status()["pid"])
    connection_counter = itertools.count(1)

    def close_connection(reader, writer):
        if next(connection_counter) == 10:
            exiting_server.close()
        writer.close()

    exiting_server = await asyncio.start_unix_server(close_connection, path)

    editor = await faulty_environment.start_editor()

    assert (await editor.request("_broker/status"))[
        "pid"
    ] == faulty_environment.get_daemon_status()["pid"]
