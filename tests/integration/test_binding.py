"""Which process serves a session, and what survives a change of the process."""

import pytest

from acp_server import process_attributes
from acp_server.identity import liveness, sidecar
from tests.support.editor import expect_error
from tests.support.fakes import poll_until

COMPLETED = {"stopReason": "end_turn"}
PERMISSION = "session/request_permission"


def set_untrusted(harness):
    directory = {"path": str(harness.project), "disabledFeatures": [], "isDecided": False}
    harness.spawner.session_metadata = {"untrustedDirectories": [directory]}


async def test_a_crash_fails_the_turn_and_the_next_one_restores_the_options(harness):
    client, session_id = await harness.start_session()
    await client.set_option(session_id, "mode", "autoEdit")
    response, turn = await harness.start_turn(client, session_id)
    queued = client.prompt(session_id, "next")

    turn.process.exit(3, "fatal: fake-api-key")

    error = await expect_error(response)
    assert "exited with status 3" in error.message
    assert "fatal: [REDACTED]" in error.message
    assert await queued == COMPLETED
    assert harness.spawner.processes[1].sessions[session_id]["mode"] == "autoEdit"


async def test_a_session_that_keeps_crashing_gets_its_own_process(harness):
    client, crashing_id = await harness.start_session()
    other_id = await client.new_session()
    for index in range(2):
        response, turn = await harness.start_turn(client, crashing_id, f"hold {index}")
        turn.process.exit()
        await expect_error(response)
    other_response, other_turn = await harness.start_turn(client, other_id, "hold other")
    response, turn = await harness.start_turn(client, crashing_id, "hold 2")
    turn.process.exit()
    await expect_error(response)
    other_turn.finish()
    assert await other_response == COMPLETED


async def test_a_restore_that_times_out_fails_only_its_session(harness):
    client, session_id = await harness.start_session("--agent=other-agent")
    other_id = await client.new_session()
    await client.call(session_id, "close")
    other_response, other_turn = await harness.start_turn(client, other_id)
    harness.spawner.ignored_methods.add("session/load")
    await client.open_session(session_id)
    response = client.prompt(session_id, "one")
    await other_turn.process.wait_for_message("session/load")
    await poll_until(lambda: client.get_turns(session_id))

    await harness.clock.advance_time(30)

    assert "did not answer session/load within 30 s" in (await expect_error(response)).message
    other_turn.finish()
    assert await other_response == COMPLETED
    harness.spawner.ignored_methods.clear()
    assert await client.prompt(session_id, "two") == COMPLETED


async def test_an_unattended_level_applies_to_its_own_prompt_only(harness):
    editor, session_id = await harness.start_session()
    response, turn = await harness.start_turn(editor, session_id)
    unattended = await harness.connect(unattended={"level": "high"})
    await unattended.open_session(session_id, "resume")
    queued = unattended.prompt(session_id, "unattended")
    permission = turn.request_permission()
    editor.select_option(await editor.wait_for_message(PERMISSION), "reject")
    assert (await permission)["outcome"]["optionId"] == "reject"
    turn.finish()

    assert [await response, await queued, await editor.prompt(session_id, "x")] == [COMPLETED] * 3

    has_restrictions = [
        "restrictions" in t.params["_meta"]["gemini"] for t in harness.spawner.turns
    ]
    assert has_restrictions == [False, True, False]
    assert "high" not in repr(await harness.store.sessions.get(session_id))


async def test_trusting_the_directory_mid_turn_rebinds_after_the_turn(harness):
    set_untrusted(harness)
    client, session_id = await harness.start_session()
    response, turn = await harness.start_turn(client, session_id)
    option_response = client.set_option(session_id, "mode", "autoEdit")
    client.select_option(await client.wait_for_message(PERMISSION), "trust_session")
    await option_response
    harness.spawner.session_metadata = {}

    assert not turn.process.get_messages("session/cancel")
    turn.finish()
    assert await response == await client.prompt(session_id, "next") == COMPLETED
    assert harness.spawner.processes[1].sessions[session_id]["mode"] == "autoEdit"


async def test_deleting_a_session_during_its_trust_request_leaks_nothing(harness):
    set_untrusted(harness)
    client, session_id = await harness.start_session()
    option_response = client.set_option(session_id, "mode", "autoEdit")
    await client.wait_for_message(PERMISSION)
    await client.call(session_id, "delete")
    await expect_error(option_response)
    await harness.assert_no_leaks()


async def test_a_cancel_fails_the_agents_pending_file_request(harness):
    client, session_id = await harness.start_session()
    other_id = await client.new_session()
    other_response, other_turn = await harness.start_turn(client, other_id, "hold other")
    response, turn = await harness.start_turn(client, session_id)
    read = turn.request("fs/read_text_file", path=str(harness.project / "a.txt"))
    await client.wait_for_message("fs/read_text_file")

    client.cancel(session_id)

    assert (await expect_error(read)).code == -32800
    assert await response == {"stopReason": "cancelled"}
    await harness.clock.advance_time(20)
    other_turn.finish()
    assert await other_response == COMPLETED
    assert harness.spawner.list_running() == [turn.process]


async def test_each_turn_runs_with_the_umask_of_its_client(harness):
    permissive, session_id = await harness.start_session(umask=0o000)
    strict = await harness.attach_client(session_id, umask=0o077, capabilities={})
    await permissive.prompt(session_id, "one")
    _, turn = await harness.start_turn(strict, session_id)
    path = harness.project / "new.txt"
    await turn.request("fs/write_text_file", path=str(path), content="text")

    launches = [item.process.launch for item in harness.spawner.turns]
    assert [process_attributes.get_umask(launch.attributes) for launch in launches] == [0, 0o077]
    assert path.stat().st_mode & 0o777 == 0o600


async def test_a_second_clients_additional_directories_apply(harness, tmp_path):
    _, session_id = await harness.start_session()
    second = await harness.connect()
    await second.open_session(session_id, additionalDirectories=[str(tmp_path)])
    await second.prompt(session_id, "one")
    process = harness.spawner.turns[0].process
    [request] = process.get_messages("session/new") + process.get_messages("session/load")
    assert request["params"]["additionalDirectories"] == [str(tmp_path)]


@pytest.mark.parametrize("id_prefix", ["session-", "a:b/"])
async def test_an_agents_repeated_ids_and_new_version_lose_no_history(harness, id_prefix):
    harness.spawner.id_prefix = id_prefix
    client = await harness.connect("--agent=other-agent package@1.0")
    session_ids = []
    for text in ("first", "second"):
        session_ids.append(await client.new_session())
        await client.set_option(session_ids[-1], "model", "large")
        await client.prompt(session_ids[-1], text)
        await client.call(session_ids[-1], "close")
        await harness.broker.services.pool.stop_all()
    assert [turn.session_id for turn in harness.spawner.turns] == [f"{id_prefix}1"] * 2

    upgraded = await harness.connect("--agent=other-agent package@2.0")
    entries = (await upgraded.request("session/list"))["sessions"]
    assert [session["sessionId"] for session in entries] == session_ids[::-1]
    await upgraded.open_session(session_ids[0])
    await upgraded.prompt(session_ids[0], "third")
    assert upgraded.get_texts(session_ids[0]) == ["first", "first", "third", "third"]
    assert harness.spawner.processes[-1].sessions[f"{id_prefix}1"]["model"] == "large"


async def test_two_sessions_with_one_agent_id_do_not_share_a_process(harness):
    client, first_id = await harness.start_session("--agent=other-agent")
    await client.call(first_id, "close")
    await harness.broker.services.pool.stop_all()
    second_id = await client.new_session()
    response, turn = await harness.start_turn(client, second_id)

    await client.open_session(first_id)

    assert await client.prompt(first_id, "one") == COMPLETED
    assert not turn.process.get_messages("session/close")
    turn.finish()
    assert await response == COMPLETED


async def test_the_live_list_and_locks_survive_a_hostname_change(harness, monkeypatch):
    client, session_id = await harness.start_session()
    for module in (liveness, sidecar):
        monkeypatch.setattr(module, "get_hostname", lambda: "renamed")
    [entry] = (await client.request("_broker/live"))["sessions"]
    assert entry["session_id"] == session_id
    other_owner = liveness.describe_current_process() | {"pid": 1, "hostname": "renamed"}
    holder = await harness.store.locks.acquire(session_id, other_owner, liveness.is_alive)
    assert holder == liveness.describe_current_process()
