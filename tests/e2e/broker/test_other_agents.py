"""`--agent`, on the real Qwen Code."""

from tests.support.agent_model import DEFAULT_REPLY, serve_agent_model
from tests.support.editor import expect_error
from tests.support.environment import kill_process, write_file
from tests.support.programs import FAULTY_AGENT


async def test_qwen_gets_the_pool_the_store_sharing_and_identity(environment):
    with serve_agent_model() as model:
        environment.use_qwen(model.url)
        environment.env["GEMINI_BROKER_AGENT"] = "qwen --acp"
        first = await environment.start_session()
        await first.request("set_config_option", configId="mode", value="default")
        await first.prompt("$init First question")
        second = await (await environment.start_editor()).open_session(first.id)

        assert first.get_agent_text() == second.get_agent_text() == DEFAULT_REPLY
        assert "\\u200b" not in ascii(model.requests)
        assert (await second.editor.new_session()).pid == first.pid
        [entry] = environment.run_cli_json("ps", "--session", first.id)
        assert (entry["tool"], entry["pid"], len(entry["clients"])) == ("qwen", first.pid, 2)

        await kill_process(environment.get_daemon_status()["pid"])
        loaded = await (await environment.start_editor()).open_session(first.id)
        model.requests.clear()
        await loaded.prompt("Second question")

        assert "First question" in str(model.requests[0]["messages"])
        assert loaded.get_agent_text() == DEFAULT_REPLY * 2
        assert loaded.open_response["modes"]["currentModeId"] == "default"

        fork = await loaded.editor.open_session(first.id, "fork")
        await loaded.prompt("Only in the parent")
        await fork.prompt("Third question")

        context = next(text for text in map(str, model.requests) if "Third question" in text)
        assert "Second question" in context
        assert "Only in the parent" not in context


async def test_only_capabilities_that_the_agent_supports_are_advertised(environment):
    environment.use_faulty_agent()
    environment.install_program("plain", f"exec python3 {FAULTY_AGENT}")
    session = await environment.start_session("--agent", "plain")
    await session.prompt("echo hello")
    gemini = await environment.start_editor()

    capabilities = session.editor.initialize_response["agentCapabilities"]
    assert "loadSession" not in capabilities
    assert sorted(capabilities["sessionCapabilities"]) == [
        "close",
        "delete",
        "list",
        "options",
        "title",
    ]
    assert (await expect_error(session.editor.open_session(session.id, "fork"))).code == -32601
    assert len((await session.editor.request("session/list"))["sessions"]) == 1
    await session.request("close")
    assert (
        "belongs to the agent plain"
        in (await expect_error(gemini.open_session(session.id))).message
    )
    assert (
        "no such program"
        in (await expect_error(environment.start_editor("--agent", "missing"))).message
    )


async def test_gemini_keeps_its_history_after_a_change_of_agent_and_back(environment):
    write_file(environment.config_file, f'[agents.plain]\ncommand = "python3 {FAULTY_AGENT}"')
    session = await environment.start_session()
    for name in ("plain", "gemini"):
        await session.request("set_config_option", configId="agent", value=name)
    await session.prompt("First question")

    await kill_process(environment.get_daemon_status()["pid"])
    loaded = await (await environment.start_editor()).open_session(session.id)
    await loaded.prompt("Second question")

    assert "First question" in str(environment.get_last_request())
    assert len(environment.find_chat_files(session.id)) == 1
    assert len(environment.run_cli_json("sessions", "list")) == 1
