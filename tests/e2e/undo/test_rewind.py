"""`_broker/rewind`, `/rewind`, `sessions rewind`, and a fork at a turn."""

import asyncio
import json
import os
import signal

from acp_clients.demo.model import HttpError, build_chunk
from tests.e2e.parity.scripting import SUMMARY_TEXT, fill_context
from tests.e2e.undo.helpers import TURNS, build_write, call_broker, list_turn_ids, run_turn
from tests.support.editor import expect_error, never_respond, select_option
from tests.support.environment import kill_process, wait_for_exit, wait_until
from tests.unit.storage.helpers import FORMAT_1_DIRECTORY, copy_format_1_store

PROMPTS = ("Alpha", "Bravo", "Charlie")


async def start_three_turns(environment):
    session = await environment.start_session(capabilities=TURNS)
    for prompt in PROMPTS:
        await run_turn(environment, session, prompt, build_write("a.txt", f"{prompt}\n"))
    return session


async def list_remembered(environment, session):
    await session.prompt("Next")
    text = environment.get_last_request().get_text()
    return [prompt for prompt in PROMPTS if prompt in text]


async def test_a_rewind_cuts_the_history_and_the_files(environment):
    session, path = await start_three_turns(environment), environment.project / "a.txt"
    observer = await (await environment.start_editor()).open_session(session.id)
    _, second_id, third_id = list_turn_ids(session)
    fork = await session.editor.open_session(
        session.id, "fork", _meta={"broker": {"beforeTurnId": third_id}}
    )
    assert await list_remembered(environment, fork) == ["Alpha", "Bravo"]

    path.write_text("user\n")
    error = await expect_error(call_broker(session, "rewind", turnId=second_id))
    assert error.data["paths"] == [str(path)]
    path.write_text("Charlie\n")
    preview = await call_broker(session, "rewind", turnId=second_id, dryRun=True)
    assert (preview["turnCount"], preview["paths"]) == (2, [str(path)])
    assert preview["prompt"] == [{"type": "text", "text": "Bravo"}]
    assert path.read_text() == "Charlie\n"

    result = await call_broker(session, "rewind", turnId=second_id)
    assert path.read_text() == "Alpha\n"
    assert session.get_updates("_broker/rewound")[0]["index"] == 1
    assert "2 turns" in await observer.editor.wait_for(observer.get_notice_text)
    assert (
        "no turn" in (await expect_error(call_broker(session, "rewind", turnId=second_id))).message
    )
    assert "Bravo" not in environment.find_chat_files(session.id)[0].read_text()
    assert await list_remembered(environment, session) == ["Alpha"]

    environment.run_cli("daemon", "stop")
    editor = await environment.start_editor()
    reloaded = await editor.open_session(session.id)
    assert reloaded.get_texts("user_message_chunk") == ["Alpha", "Next"]
    assert await list_remembered(environment, reloaded) == ["Alpha"]
    backup = await editor.open_session(result["forkId"])
    assert await list_remembered(environment, backup) == list(PROMPTS)


async def test_the_slash_command_and_the_command_line(environment):
    session, path = await start_three_turns(environment), environment.project / "a.txt"
    editor, request_count = session.editor, len(environment.model.requests)
    assert "only 3 turn" in (await expect_error(session.prompt("/rewind 4"))).message
    assert "number of turns" in (await expect_error(session.prompt("/rewind all"))).message

    editor.received.clear()
    editor.handlers["session/request_permission"] = never_respond
    prompt = asyncio.ensure_future(session.prompt("/rewind"))
    [request] = await session.wait_for_permission_request()
    assert "a.txt" in str(request["toolCall"]["content"])
    session.cancel()
    assert (await prompt)["stopReason"] == "cancelled"
    editor.handlers["session/request_permission"] = select_option("reject_once")
    await session.prompt("/rewind")
    assert path.read_text() == "Charlie\n"

    editor.handlers["session/request_permission"] = select_option("allow_once")
    await session.prompt("/rewind")
    assert path.read_text() == "Bravo\n"
    assert len(environment.model.requests) == request_count

    result = environment.run_cli("sessions", "rewind", session.id[:8], "--turns=1", "--keep-files")
    assert "Removed 1 turn" in result.stdout, result.stderr
    assert path.read_text() == "Bravo\n"
    assert await list_remembered(environment, session) == ["Alpha"]
    assert str(path) in environment.get_last_request().get_text("user")


async def test_a_rewind_in_the_terminal_is_honoured(environment):
    session = await start_three_turns(environment)
    await session.request("close")
    [chat_file] = environment.find_chat_files(session.id)
    records = [json.loads(line) for line in chat_file.read_text().splitlines()]
    message = next(item for item in records if item.get("type") == "user" and "Bravo" in str(item))
    with chat_file.open("a") as file:  # What Gemini's `/rewind` appends.
        print(json.dumps({"$rewindTo": message["id"]}), file=file)
    environment.run_terminal_turn("In the terminal", "--resume", session.id)

    reloaded = await (await environment.start_editor()).open_session(session.id)

    assert reloaded.get_texts("user_message_chunk") == ["Alpha", "In the terminal"]
    assert await list_remembered(environment, reloaded) == ["Alpha"]
    assert "In the terminal" in environment.get_last_request().get_text("user")


async def test_a_rollback_that_the_daemon_missed_is_not_a_terminal_rewind(environment):
    session = await environment.start_session()
    resume_reply = environment.queue_paused_reply("Half", final_chunks=[build_chunk({"text": "."})])
    environment.model.enqueue_replies(HttpError(403, "The retry of the cut reply fails."))
    turn = session.prompt("Alpha")
    await session.wait_for_agent_text("Half")
    [chat_file] = environment.find_chat_files(session.id)
    daemon_pid = environment.get_daemon_status()["pid"]

    # After a plain kill, Gemini's rollback would race with its termination by the watchdog.
    os.kill(daemon_pid, signal.SIGSTOP)
    resume_reply()
    await wait_until(lambda: "$rewindTo" in chat_file.read_text())
    await kill_process(daemon_pid)
    await asyncio.gather(turn, wait_for_exit(session.pid), return_exceptions=True)

    reloaded = await (await environment.start_editor()).open_session(session.id)
    assert reloaded.get_texts("user_message_chunk") == ["Alpha"]


async def test_a_rewind_restores_the_history_from_before_a_compaction(environment):
    session = await environment.start_session()
    for prompt in PROMPTS:
        await fill_context(environment, session, prompt, 50_000)
    await session.prompt("/compress")
    assert "Alpha" not in await list_remembered(environment, session)

    await call_broker(session, "rewind", turnIndex=2)

    assert await list_remembered(environment, session) == ["Alpha", "Bravo"]
    assert SUMMARY_TEXT not in environment.get_last_request().get_text()


async def test_turns_from_format_1_rewind_their_conversation(environment):
    environment.data_directory.mkdir(parents=True, mode=0o700)
    copy_format_1_store(environment.data_directory / "sessions.db")
    shown = (FORMAT_1_DIRECTORY / "show-fork.jsonl").read_text(encoding="utf-8")
    editor = await environment.start_editor(capabilities=TURNS)
    session = await editor.open_session(json.loads(shown.partition("\n")[0])["sessionId"])
    first_prompt, *later_prompts = filter(None, session.get_texts("user_message_chunk"))

    result = await call_broker(session, "rewind", turnIndex=1)

    assert "cannot be restored" in result["warnings"][0]
    await session.prompt("Next")
    text = environment.get_last_request().get_text("user")
    assert [prompt for prompt in (first_prompt, *later_prompts) if prompt in text] == [first_prompt]
