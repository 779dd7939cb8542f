"""What the model receives: compaction, steering, the thinking level and the system prompt."""

from tests.e2e.parity.scripting import SUMMARY_TEXT, build_call, build_reply, fill_context
from tests.support.editor import NOTICE_CAPABILITIES, build_text_block, expect_error
from tests.support.environment import kill_process, write_file

COMPACTION_CAPABILITIES = {"session": {"notices": {}, "compaction": {}}}


def steer_turn(session, text):
    params = {"sessionId": session.id, "prompt": [build_text_block(text)]}
    return session.editor.request("_session/steering", params)


async def set_option(session, option_id, value):
    response = await session.request("set_config_option", configId=option_id, value=value)
    return {option["id"]: option for option in response["configOptions"]}


def list_values(option):
    return [choice["value"] for choice in option["options"]]


def get_thinking_config(environment):
    return environment.get_last_request().body["generationConfig"]["thinkingConfig"]


def get_system_text(environment):
    return environment.get_last_request().body["systemInstruction"]["parts"][0]["text"]


async def test_compaction_and_clear_are_reported_and_survive_a_crash(environment):
    session = await environment.start_session(capabilities=COMPACTION_CAPABILITIES)
    await fill_context(environment, session, "first-reply", 10)
    other_editor = await environment.start_editor(capabilities=NOTICE_CAPABILITIES)
    other_session = await other_editor.open_session(session.id)
    await session.prompt("/compress")
    assert "would grow" in session.get_updates("compaction_update")[-1]["error"]

    await fill_context(environment, session, "second-reply", 50_000)
    await session.prompt("/compress")
    started, completed = session.get_updates("compaction_update")[2:]
    assert (started["status"], completed["status"]) == ("in_progress", "completed")
    assert started["compactionId"] == completed["compactionId"]
    assert SUMMARY_TEXT in completed["summary"][0]["text"]
    counts = completed["_meta"]["broker"]
    assert counts["tokensBefore"] == 50_000
    assert session.get_updates("usage_update")[-1]["used"] == counts["tokensAfter"]
    await other_editor.wait_for(lambda: "from 50000 to" in other_session.get_notice_text())

    await kill_process(session.pid)
    await fill_context(environment, session, "third-reply", 900_000)
    assert SUMMARY_TEXT in environment.get_last_request().get_text()
    assert "first-reply" not in environment.get_last_request().get_text()

    await session.prompt("Over the threshold")
    assert (
        session.get_updates("compaction_update")[-1]["_meta"]["broker"]["tokensBefore"] == 900_000
    )

    await session.prompt("/clear")
    await session.prompt("After the clear")
    assert environment.get_last_request().get_parts("model") == []
    await other_editor.quit()
    await session.request("close")
    await (await session.editor.open_session(session.id)).prompt("After the load")
    assert environment.get_last_request().get_text("model") == "Scripted reply."
    assert "After the clear" in environment.get_last_request().get_text()


async def test_steering_reaches_the_next_request_and_all_clients(environment):
    session = await environment.start_session()
    assert "No turn is running" in (await expect_error(steer_turn(session, "Early"))).message
    tool_reply = build_reply(build_call("list_directory", dir_path="."))
    resume_first = environment.queue_paused_reply("Looking.", final_chunks=tool_reply)
    resume_second = environment.queue_paused_reply("Answering.")
    turn = session.prompt("Go")
    await session.wait_for_agent_text("Looking.")
    other_session = await (await environment.start_editor()).open_session(session.id)

    assert await steer_turn(session, "Use\n  tabs") == {}
    await steer_turn(other_session, "Be brief")
    resume_first()
    await session.wait_for_agent_text("Answering.")
    *_, result, first_text, second_text = environment.get_last_request().get_parts()
    assert "functionResponse" in result
    assert [first_text, second_text] == [{"text": "Use\n  tabs"}, {"text": "Be brief"}]

    await steer_turn(session, "One more thing")  # The reply in progress calls no tool.
    resume_second()
    assert (await turn)["stopReason"] == "end_turn"
    assert environment.get_last_request().get_parts()[-1] == {"text": "One more thing"}
    expected = ["Use\n  tabs", "Be brief", "One more thing"]
    assert session.get_texts("user_message_chunk") == expected

    await kill_process(session.pid)
    await session.prompt("After the crash")
    request = environment.get_last_request()
    assert [request.get_text("user").count(text) for text in expected] == [1, 1, 1]
    assert sum("functionResponse" in part for part in request.get_parts()) == 1
    replayed = await (await environment.start_editor()).open_session(session.id)
    assert replayed.get_texts("user_message_chunk") == ["Go", *expected, "After the crash"]


async def test_thinking_levels_follow_the_model(environment):
    session = await environment.start_session()
    other_session = await session.editor.new_session()
    options = await set_option(session, "model", "flash")
    assert options["model"]["currentValue"] == "flash"
    for level in list_values(options["thought_level"])[1:]:
        await set_option(session, "thought_level", level)
        await session.prompt("Go")  # The scripted API rejects a level that the model lacks.
        assert get_thinking_config(environment)["thinkingLevel"] == level.upper()

    await set_option(session, "thought_level", "low")
    await other_session.prompt("Go")
    assert get_thinking_config(environment)["thinkingLevel"] == "HIGH"
    await kill_process(session.pid)
    resume = environment.queue_paused_reply("Paused")
    turn = session.prompt("Go")
    await session.wait_for_agent_text("Paused")
    assert get_thinking_config(environment)["thinkingLevel"] == "LOW"
    await set_option(session, "thought_level", "medium")
    await steer_turn(session, "Again")
    resume()
    await turn
    assert get_thinking_config(environment)["thinkingLevel"] == "MEDIUM"

    await set_option(session, "model", "gemini-2.5-pro")
    await session.prompt("Go")
    assert get_thinking_config(environment) == {"thinkingBudget": 8192, "includeThoughts": True}
    error = await expect_error(set_option(session, "thought_level", "none"))
    assert "Choose one of: default, minimal" in error.message
    await set_option(session, "thought_level", "minimal")
    assert (await set_option(session, "model", "pro"))["thought_level"]["currentValue"] == "default"
    await session.prompt("Go")
    assert get_thinking_config(environment)["thinkingLevel"] == "HIGH"


async def test_a_system_prompt_belongs_to_its_session(environment):
    write_file(environment.gemini_home / "GEMINI.md", "Remembered rule")
    editor = await environment.start_editor()

    def create_session(mode, block):
        return editor.new_session(systemPrompt={"mode": mode, "content": [block]})

    appended = await create_session("append", build_text_block("Answer in Latin."))
    overridden = await create_session("override", build_text_block("You are a poet."))
    await (await editor.new_session()).prompt("Go")
    default_text = get_system_text(environment)
    await appended.request("set_mode", modeId="default")
    await appended.prompt("Go")
    assert get_system_text(environment) == f"{default_text}\n\nAnswer in Latin."

    await overridden.prompt("Go")
    await overridden.request("close")
    await (await editor.open_session(overridden.id)).prompt("Go")
    assert get_system_text(environment).startswith("You are a poet.")
    assert "Remembered rule" in get_system_text(environment)
    assert "# Core Mandates" in default_text
    assert "# Core Mandates" not in get_system_text(environment)

    image = {"type": "image", "mimeType": "image/png", "data": ""}
    for mode, block in (("prepend", build_text_block("x")), ("append", image)):
        assert (await expect_error(create_session(mode, block))).code == -32602
