"""The parts of stable ACP v1 that the broker serves at the client edge."""

from tests.support.editor import expect_error


def get_values(response):
    return {option["id"]: option["currentValue"] for option in response["configOptions"]}


async def test_errors_and_idempotent_methods_follow_the_specification(faulty_environment):
    editor = await faulty_environment.start_editor(initialize=False)
    assert (await expect_error(editor.request("session/list"))).code == -32600
    await editor.request("initialize", {"protocolVersion": 1})
    session = await editor.new_session()
    await session.prompt("hello")

    for session_id in ("unknown", "../unknown"):
        assert await editor.request("session/close", {"sessionId": session_id}) == {}
        assert await editor.request("session/delete", {"sessionId": session_id}) == {}
        for method in ("load", "resume", "fork", "options"):
            error = await expect_error(editor.open_session(session_id, method))
            assert (error.code, error.data) == (-32002, {"sessionId": session_id})
            assert error.message.startswith("Session not found")

    mode = {"configId": "mode", "value": "default"}
    text = [{"type": "text", "text": "Be brief."}]
    for params, name in [
        ({"cursorId": "unknown"}, "cursorId"),
        ({"configOptions": [mode, mode]}, "configId"),
        ({"configOptions": [{**mode, "type": "boolean"}]}, "configOptions[0]"),
        ({"systemPrompt": {"mode": "_other", "content": text}}, "systemPrompt.mode"),
        ({"systemPrompt": {"mode": "append", "content": []}}, "systemPrompt.content"),
    ]:
        error = await expect_error(editor.open_session(session.id, "fork", **params))
        assert (error.code, name in error.message) == (-32602, True), error
    assert len((await editor.request("session/list"))["sessions"]) == 1

    assert [await session.request("close"), await session.request("close")] == [{}, {}]
    assert (await expect_error(session.prompt("hello"))).data == {"sessionId": session.id}


async def test_options_are_listed_before_a_session_and_applied_at_setup(environment):
    editor = await environment.start_editor()
    options_response = await editor.request("session/options", {"cwd": editor.cwd})
    list_response = await editor.request(
        "session/list", {"_meta": {"broker": {"includeEmpty": True}}}
    )
    assert (list_response["sessions"], editor.get_calls("session/update")) == ([], [])

    entries = {"mode": "autoEdit", "model": "no-such-model", "unknown": "x"}
    session = await editor.new_session(
        configOptions=[{"configId": key, "value": value} for key, value in entries.items()]
    )
    assert get_values(session.open_response) == {**get_values(options_response), "mode": "autoEdit"}
    await session.prompt("hello")
    assert not session.get_updates("config_option_update", "current_mode_update")
    await session.request("close")
    stored_options = await session.request("options", cwd=editor.cwd)
    assert get_values(stored_options)["mode"] == "autoEdit"

    plan = [{"configId": "mode", "value": "plan"}]
    resumed = await editor.open_session(session.id, "resume", configOptions=plan)
    assert resumed.open_response["modes"]["currentModeId"] == "plan"


async def test_an_initial_mode_that_needs_trust_is_ignored(environment):
    environment.remove_trust_rules()
    editor = await environment.start_editor()
    session = await editor.new_session(configOptions=[{"configId": "mode", "value": "yolo"}])
    assert get_values(session.open_response)["mode"] == "default"
    assert not editor.get_calls("session/request_permission")


async def test_close_cancels_only_the_turn_of_the_closing_client(environment):
    owner = await environment.start_session()
    viewer_editor = await environment.start_editor()
    viewer = await viewer_editor.open_session(owner.id)
    release = environment.queue_paused_reply("first")
    turn = owner.prompt("one")
    await viewer.wait_for_agent_text("first")
    await viewer.request("close")
    release()
    assert (await turn)["stopReason"] == "end_turn"

    viewer = await viewer_editor.open_session(owner.id)
    environment.queue_paused_reply("second")
    turn = owner.prompt("two")
    await viewer.wait_for_agent_text("second")
    await owner.request("close")
    assert (await turn)["stopReason"] == "cancelled"
    assert (await viewer.prompt("three"))["stopReason"] == "end_turn"


async def test_signing_in_and_out_sends_the_status(environment):
    editor = await environment.start_editor()
    await editor.request("authenticate", {"methodId": "gemini-api-key"})
    await editor.wait_for(lambda: editor.get_calls("auth/status_update"))
    await editor.request("logout")
    await editor.wait_for(lambda: len(editor.get_calls("auth/status_update")) == 2)
    states = [status["state"] for status in editor.get_calls("auth/status_update")]
    assert states == ["authenticated", "unauthenticated"]


async def test_zed_is_sent_the_commands_again_after_a_load(environment):
    session = await environment.start_session()
    await session.prompt("hello")
    editor = await environment.start_editor(initialize=False)
    client_info = {"name": "zed", "version": "1"}
    await editor.request("initialize", {"protocolVersion": 1, "clientInfo": client_info})
    loaded = await editor.open_session(session.id)
    await editor.wait_for(lambda: len(loaded.get_updates("available_commands_update")) == 2)
    first, second = loaded.get_updates("available_commands_update")
    assert first == second
