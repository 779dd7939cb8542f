"""Choosing an agent for a session, and what the broker converts for any agent."""

import os
import subprocess
from pathlib import Path

import pytest

from acp_server import paths
from tests.support.editor import expect_error
from tests.support.environment import write_file
from tests.support.fakes import poll_until

CONFIG = """
[agents.other]
command = "other-agent --stdio"
title = "Other Agent"
env = { OTHER_KEY = "value" }

[agents.missing]
"""
OTHER = {"name": "other", "title": "Other Agent", "supportsRewind": False}
CHOOSE_OTHER = [{"configId": "agent", "value": "other"}]


@pytest.fixture
def config_file(isolated_home):
    return write_file(Path(paths.get_config_file()), CONFIG)


def get_agent_choices(response):
    [option] = [item for item in response["configOptions"] if item["id"] == "agent"]
    return option["currentValue"], [choice["value"] for choice in option["options"]]


def get_last_update(client, session_id, kind):
    return [item for item in client.get_updates(session_id) if item["sessionUpdate"] == kind][-1]


async def test_only_installed_or_configured_agents_are_offered(harness, isolated_home):
    client = await harness.connect()
    response = await client.request("session/new", {"cwd": client.cwd, "mcpServers": []})
    assert "agent" not in [option["id"] for option in response["configOptions"]]
    error = await expect_error(client.set_option(response["sessionId"], "agent", "codex"))
    assert "npm install -g @agentclientprotocol/codex-acp" in error.message

    write_file(isolated_home / "bin" / "qwen", "").chmod(0o755)
    agents_response = await client.request("_broker/agents")
    assert [agent["title"] for agent in agents_response["agents"]] == ["Gemini CLI", "Qwen Code"]
    options = await client.request("session/options", {"cwd": client.cwd})
    assert get_agent_choices(options) == ("gemini", ["gemini", "qwen"])
    assert {process.launch.name for process in harness.spawner.processes} == {"Gemini CLI"}


async def test_the_agent_can_be_changed_until_the_first_prompt(config_file, harness):
    client, session_id = await harness.start_session("--yolo")
    second = await harness.attach_client(session_id)

    first_response, second_response = (
        client.set_option(session_id, "agent", "other") for _ in "12"
    )
    response = client.prompt(session_id, "hold")
    assert get_agent_choices(await first_response) == ("other", ["gemini", "other", "missing"])
    await second_response
    turn = await harness.spawner.wait_for_turn("hold")

    gemini, other = harness.spawner.processes
    assert (turn.process, gemini.sessions) == (other, {})
    assert (other.launch.argv[1:], other.launch.env["OTHER_KEY"]) == (["--stdio"], "value")
    [change] = second.get_messages("_broker/agent_changed")
    assert change["params"] == {"sessionId": session_id, "agent": OTHER}
    error = await expect_error(second.set_option(session_id, "agent", "gemini"))
    assert "only before the first prompt" in error.message
    update = get_last_update(second, session_id, "config_option_update")
    assert get_agent_choices(update) == ("other", ["other"])
    turn.finish()
    await response
    await harness.assert_no_leaks()


@pytest.mark.parametrize(("name", "cause"), [("missing", "no such program"), ("x y", "Unknown")])
async def test_a_failed_change_keeps_the_agent_and_its_options(config_file, harness, name, cause):
    client, session_id = await harness.start_session()
    await client.set_option(session_id, "model", "large")

    assert cause in (await expect_error(client.set_option(session_id, "agent", name))).message

    await client.prompt(session_id, "one")
    [process] = harness.spawner.processes
    assert process.sessions[session_id]["model"] == "large"
    await harness.assert_no_leaks()


async def test_the_history_spans_all_agents_unless_the_flag_names_one(config_file, harness):
    client, gemini_id = await harness.start_session()
    other_id = await client.new_session(configOptions=CHOOSE_OTHER)
    for session_id in (gemini_id, other_id):
        await client.prompt(session_id, "needle")
        await client.call(session_id, "close")
    flagged_client = await harness.connect("--agent", "other", "--own-flag")

    search = {"_meta": {"broker": {"query": "needle"}}}
    entries = (await client.request("session/list", search))["sessions"]
    assert [item["_meta"]["broker"]["agent"]["name"] for item in entries] == ["other", "gemini"]
    [item] = (await flagged_client.request("session/list"))["sessions"]
    assert (item["sessionId"], item["_meta"]["broker"]["agent"]) == (other_id, OTHER)

    await flagged_client.open_session(gemini_id)
    await flagged_client.prompt(gemini_id, "again")
    launch = harness.spawner.turns[-1].process.launch
    assert (launch.name, "--own-flag" in launch.argv) == ("Gemini CLI", False)

    config_file.unlink()
    unconfigured = await harness.connect()
    assert "--agent" in (await expect_error(unconfigured.open_session(other_id))).message
    await unconfigured.call(other_id, "delete")
    assert (await flagged_client.request("session/list"))["sessions"] == []


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("agents = 1", "[agents.NAME] tables"),
        ("[agents.gemini]", "built in"),
        ('[agents."a b"]', "only letters"),
        ("[agents.a]\ncomand = 'x'", "Unknown key 'comand'"),
        ("[agents.a]\ncommand = []", "command of [agents.a]"),
        ("[agents.a]\ncommand = '\"x'", "No closing quotation"),
        ("[agents.a]\nenv = { KEY = 'secret', PORT = 1 }", "a table of strings"),
    ],
)
async def test_an_invalid_table_is_reported_with_its_cause(config_file, harness, table, cause):
    config_file.write_text(table)
    message = (await expect_error(harness.connect())).message
    assert (cause in message, "secret" in message) == (True, False)


async def test_a_key_serves_one_client_and_survives_a_crash(config_file, harness):
    keyed_client, plain_client = [await harness.connect("--agent=other") for _ in "12"]
    sign_in = {"methodId": "api-key", "_meta": {"api-key": "key"}}
    await keyed_client.request("authenticate", sign_in)
    session_id = await keyed_client.new_session()
    await plain_client.new_session()
    shared, private = harness.spawner.processes
    assert (len(shared.sessions), shared.get_messages("authenticate")) == (1, [])

    private.exit()
    await keyed_client.prompt(session_id, "one")

    for process in (private, harness.spawner.turns[0].process):
        assert [item["params"] for item in process.get_messages("authenticate")] == [sign_in]


async def test_a_sign_in_can_ask_its_client_to_open_a_url(config_file, harness):
    client = await harness.connect("--agent=other", capabilities={"elicitation": {"url": {}}})
    harness.spawner.ignored_methods.add("authenticate")
    [process] = harness.spawner.processes
    response = client.request("authenticate", {"methodId": "device-code"})
    request = await process.wait_for_message("authenticate")

    params = {"mode": "url", "elicitationId": "e", "requestId": request["id"]}
    agent_response = process.request("elicitation/create", params)
    client_request = await client.wait_for_message("elicitation/create")
    assert client_request["params"]["requestId"] == response.request_id
    client.respond(client_request, {"action": "accept"})
    assert await agent_response == {"action": "accept"}
    process.notify("elicitation/complete", {"elicitationId": "e"})
    process.respond(request, {})
    await response
    assert client.get_messages("elicitation/complete")


async def test_background_work_may_request_permission_unless_its_turn_was_cancelled(
    config_file, harness
):
    client, session_id = await harness.start_session("--agent=other")
    await client.prompt(session_id, "one")
    agent_response = harness.spawner.turns[0].request_permission()
    client.select_option(await client.wait_for_message("session/request_permission"), "allow")
    assert (await agent_response)["outcome"]["optionId"] == "allow"

    response, turn = await harness.start_turn(client, session_id)
    client.cancel(session_id)
    await response
    assert await turn.request_permission() == {"outcome": {"outcome": "cancelled"}}


async def test_a_client_can_cancel_a_child_session_alone(config_file, harness):
    client, session_id = await harness.start_session(
        "--agent=other", capabilities={"subagents": {}}
    )
    response, turn = await harness.start_turn(client, session_id)
    turn.send_update({"sessionUpdate": "subagent_update", "sessionId": "a:child"})
    await poll_until(lambda: "a:child" in str(client.received))

    (await harness.connect()).cancel("a:child")
    client.cancel("a:child")

    cancel = await turn.process.wait_for_message("session/cancel")
    turn.finish()
    assert await response == {"stopReason": "end_turn"}
    assert turn.process.get_messages("session/cancel") == [cancel]
    assert cancel["params"] == {"sessionId": "a:child"}


async def test_plans_and_options_are_converted_for_each_client(config_file, harness):
    client, session_id = await harness.start_session("--agent=other")
    capabilities = {"plan": {}, "session": {"configOptions": {"boolean": {}}}}
    capable_client = await harness.attach_client(
        session_id, "--agent=other", capabilities=capabilities
    )
    _, turn = await harness.start_turn(client, session_id)
    entries = [{"content": "Step", "priority": "high", "status": "pending"}]
    plans = [{"planId": "a", "type": "markdown", "content": text} for text in ("One", "One two")]
    plans.append({"planId": "b", "type": "items", "entries": entries})
    for plan in plans:
        turn.send_update({"sessionUpdate": "plan_update", "plan": plan})
    boolean_option = {"id": "agent", "name": "Own", "type": "boolean", "currentValue": False}
    turn.send_update({"sessionUpdate": "config_option_update", "configOptions": [boolean_option]})
    await poll_until(lambda: all("Own" in str(item.received) for item in (client, capable_client)))

    assert client.get_texts(session_id) == ["hold", "One two"]
    assert get_last_update(client, session_id, "plan")["entries"] == entries
    assert [
        item["plan"] for item in capable_client.get_updates(session_id) if "plan" in item
    ] == plans
    for receiver, value in ((client, "off"), (capable_client, False)):
        option, _ = get_last_update(receiver, session_id, "config_option_update")["configOptions"]
        assert (option["id"], option["currentValue"]) == ("agent_profile", value)
    harness.spawner.ignored_methods.add("session/set_config_option")
    client.set_option(session_id, "agent_profile", "on")
    params = (await turn.process.wait_for_message("session/set_config_option"))["params"]
    assert (params["configId"], params["value"]) == ("agent", True)


async def test_an_agent_without_cursors_reverts_files_but_keeps_its_turns(config_file, harness):
    client, session_id = await harness.start_session("--agent=other", capabilities={})
    path = harness.project / "new.txt"
    response, turn = await harness.start_turn(client, session_id)
    await turn.request("fs/write_text_file", path=str(path), content="text")
    turn.finish()
    await response
    await client.prompt(session_id, "/diff")
    assert "+text" in str(client.get_updates(session_id))

    rewind = client.request("_broker/rewind", {"sessionId": session_id, "turnCount": 1})
    assert "cannot rewind" in (await expect_error(rewind)).message
    response = client.prompt(session_id, "/rewind")
    client_request = await client.wait_for_message("session/request_permission")
    assert [option["optionId"] for option in client_request["params"]["options"]] == [
        "files",
        "cancel",
    ]
    client.select_option(client_request, "files")
    await response
    assert not path.exists()
    assert len(await harness.read_stored_turns(session_id)) == 1


async def test_a_rewind_needs_a_cursor_at_the_end_of_the_previous_turn(config_file, harness):
    config_file.write_text(CONFIG.replace("title", "rewind = true\ntitle"))
    client, session_id = await harness.start_session("--agent=other")
    response, turn = await harness.start_turn(client, session_id)
    cursor = {"sessionUpdate": "cursor_update", "cursorId": "c", "capabilities": {"fork": {}}}
    turn.send_update(cursor)
    turn.send_text("After the cursor")
    turn.finish()
    await response
    await client.prompt(session_id, "two")

    rewind = client.request("_broker/rewind", {"sessionId": session_id, "turnCount": 1})

    assert "announced no cursor" in (await expect_error(rewind)).message
    assert len(await harness.read_stored_turns(session_id)) == 2
    assert "cursor_update" not in str(client.received)


async def test_a_users_edit_during_a_read_only_turn_is_not_tracked(config_file, harness):
    subprocess.run(["git", "init", "-q"], cwd=harness.project, check=True)
    env = {"PATH": f"{harness.env['PATH']}:{os.environ['PATH']}"}
    client, session_id = await harness.start_session("--agent=other", env=env)
    for kind in ("read", "edit"):
        response, turn = await harness.start_turn(client, session_id, f"hold {kind}")
        turn.send_update({"sessionUpdate": "tool_call", "toolCallId": kind, "kind": kind})
        (harness.project / kind).write_text("text")
        turn.finish()
        await response

    changes = await client.request("_broker/changes", {"sessionId": session_id})
    assert [item["path"] for item in changes["files"]] == [str(harness.project / "edit")]


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"level": "low"}, "--auto low cannot be enforced for Other Agent"),
        ({"level": "high", "allowRules": ["x"]}, "--allow cannot"),
        ({"level": "high", "enabledTools": []}, "--enabled-tools cannot"),
    ],
)
async def test_limits_that_cannot_be_enforced_are_refused(config_file, harness, limits, cause):
    client, session_id = await harness.start_session("--agent=other")
    unattended = await harness.attach_client(session_id, "--agent=other", unattended=limits)
    for request in (unattended.new_session(), unattended.prompt(session_id, "one")):
        assert cause in (await expect_error(request)).message
    assert harness.spawner.turns == []
    assert await client.prompt(session_id, "two") == {"stopReason": "end_turn"}


async def test_a_spare_session_serves_only_an_equal_request_before_it_expires(config_file, harness):
    config_file.write_text(CONFIG.replace("title", "spare_session = true\ntitle"))
    client, first_id = await harness.start_session("--agent=other")
    await client.prompt(first_id, "one")
    [process] = harness.spawner.processes
    await poll_until(lambda: "session-2" in process.sessions)
    commands = {"sessionUpdate": "available_commands_update", "availableCommands": []}
    process.notify("session/update", {"sessionId": "session-2", "update": commands})

    second_id = await client.new_session()
    await client.prompt(second_id, "two")
    assert get_last_update(client, second_id, "available_commands_update")
    await client.prompt(await client.new_session(_meta={"other": True}), "three")
    await harness.clock.advance_time(901)
    await client.prompt(await client.new_session(_meta={"other": True}), "four")

    assert [turn.session_id[-1] for turn in harness.spawner.turns] == ["1", "2", "4", "6"]
    assert process.sessions.keys().isdisjoint({"session-3", "session-5"})


async def test_listing_models_leaves_no_session_open(config_file, harness):
    client = await harness.connect("--agent=other")
    models = (await client.request("_broker/models"))["models"]
    assert [model["id"] for model in models] == ["small", "large"]
    assert harness.spawner.processes[0].sessions == {}


async def test_setup_parameters_are_checked_against_the_sessions_agent(config_file, harness):
    client, gemini_id = await harness.start_session()
    other_id = await client.new_session(configOptions=CHOOSE_OTHER)
    prompt = {"mode": "append", "content": [{"type": "text", "text": "Be brief."}]}
    for session_id, params, cause in (
        (gemini_id, {"systemPrompt": {**prompt, "mode": "x"}}, "systemPrompt.mode"),
        (gemini_id, {"systemPrompt": {**prompt, "content": "x"}}, "systemPrompt.content"),
        (other_id, {"systemPrompt": prompt}, "does not support the mode append"),
        (other_id, {"additionalDirectories": [client.cwd]}, "additionalDirectories"),
    ):
        assert cause in (await expect_error(client.open_session(session_id, **params))).message


async def test_a_session_is_released_when_idle_after_a_change_of_agent(config_file, harness):
    client = await harness.connect("--session-idle-seconds=100")
    session_id = await client.new_session(configOptions=CHOOSE_OTHER)
    await client.set_option(session_id, "agent", "gemini")

    await harness.clock.advance_time(100)

    await harness.spawner.processes[-1].wait_for_message("_gemini/export_state")
