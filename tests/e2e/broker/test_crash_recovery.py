"""After a crash, a stop or a cancel, the next prompt reaches the model with all finished turns."""

import pytest

from acp_clients.demo.model import build_text_reply, build_tool_reply
from tests.support.editor import expect_error
from tests.support.environment import kill_process, wait_for_exit


async def start_session_with_turn(environment):
    session = await environment.start_session()
    environment.model.enqueue_replies(build_text_reply("First answer"))
    await session.prompt("First question")
    return session


async def assert_history_is_preserved(environment, session):
    assert (await session.prompt("Next question"))["stopReason"] == "end_turn"
    request = environment.get_last_request()
    assert request.get_text("user").count("First question") == 1
    assert request.get_text("model").count("First answer") == 1


async def test_history_survives_a_kill_of_the_idle_agent(environment):
    session = await start_session_with_turn(environment)
    await kill_process(session.pid)
    await assert_history_is_preserved(environment, session)
    assert session.get_agent_text() == "First answerScripted reply."


async def test_history_survives_a_kill_of_the_agent_mid_turn(environment):
    session = await start_session_with_turn(environment)
    environment.queue_paused_reply("Half")
    turn = session.prompt("Interrupted question")
    await session.wait_for_agent_text("Half")

    await kill_process(session.pid)

    assert "killed by signal 9" in (await expect_error(turn)).message
    await assert_history_is_preserved(environment, session)
    assert len(environment.model.requests) == 3
    assert "Do not take them up again" in environment.get_last_request().get_text()
    assert environment.get_last_request().get_text().count("Interrupted question") == 1


@pytest.mark.parametrize("termination", ["killed", "stopped"])
async def test_history_survives_a_daemon_exit_mid_turn(environment, termination):
    first = await start_session_with_turn(environment)
    environment.queue_paused_reply("Half")
    turn = first.prompt("Interrupted question")
    await first.wait_for_agent_text("Half")

    if termination == "killed":
        await kill_process(environment.get_daemon_status()["pid"])
        with pytest.raises(ConnectionError):
            await turn
    else:
        environment.run_cli("daemon", "stop")
        assert "was stopped" in (await expect_error(turn)).message
    await wait_for_exit(first.pid)

    loaded = await (await environment.start_editor()).open_session(first.id)
    assert loaded.get_texts() == ["First answer", "Half"]
    assert loaded.get_texts("user_message_chunk") == ["First question", "Interrupted question"]
    await assert_history_is_preserved(environment, loaded)


@pytest.mark.parametrize("timing", ["before", "during"])
async def test_history_survives_another_gemini_starting_around_the_first_turn(environment, timing):
    session = await environment.start_session()
    if timing == "before":
        environment.run_terminal_turn("Elsewhere")
    release = environment.queue_paused_reply("First", " answer")
    turn = session.prompt("First question")
    await session.wait_for_agent_text("First")
    if timing == "during":
        environment.run_terminal_turn("Elsewhere")
    release()
    await turn
    environment.run_terminal_turn("And once more")

    await kill_process(session.pid)
    await assert_history_is_preserved(environment, session)


@pytest.mark.parametrize("is_open", [True, False])
async def test_history_survives_deletion_of_the_chat_file(environment, is_open):
    session = await start_session_with_turn(environment)
    if not is_open:
        await session.request("close")
    for path in environment.find_chat_files(session.id):
        path.unlink()
    if is_open:
        await session.prompt("Meanwhile")
        await session.request("close")

    await assert_history_is_preserved(environment, await session.editor.open_session(session.id))
    assert ("Meanwhile" in environment.get_last_request().get_text()) == is_open


async def test_a_session_without_prompts_is_usable_after_a_restart(environment):
    first = await environment.start_session()
    await first.editor.quit()
    environment.run_cli("daemon", "stop")

    session = await (await environment.start_editor()).open_session(first.id)
    environment.model.enqueue_replies(build_text_reply("First answer"))
    await session.prompt("First question")
    await session.request("close")

    await assert_history_is_preserved(environment, await session.editor.open_session(first.id))


@pytest.mark.parametrize("next_step", ["continues", "reloads"])
async def test_a_cancelled_turns_file_write_is_summarized_once(environment, next_step):
    session = await start_session_with_turn(environment)
    environment.model.enqueue_replies(
        build_tool_reply("write_file", file_path="made.txt", content="x")
    )
    environment.queue_paused_reply("Now the")
    turn = session.prompt("Make the files")
    await session.wait_for_agent_text("Now the")
    session.cancel()
    await turn
    if next_step == "reloads":
        await session.request("close")
        await session.editor.open_session(session.id, "resume")

    await assert_history_is_preserved(environment, session)

    assert "The user asked: Make the files" in environment.get_last_request().get_text()
    assert "Tool ran: Writing to made.txt" in environment.get_last_request().get_text()
    await session.prompt("Later")
    assert environment.get_last_request().get_text().count("<interrupted_turns>") == 1
