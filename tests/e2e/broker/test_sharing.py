"""Several clients in one session."""

import asyncio

from acp_clients.demo.model import build_tool_reply
from tests.support.editor import expect_error, never_respond, select_option
from tests.support.environment import wait_until


def build_linger_params(seconds):
    return {"_meta": {"broker": {"lingerSeconds": seconds}}}


async def attach_client(environment, session, *args):
    return await (await environment.start_editor(*args)).open_session(session.id)


async def test_a_client_that_joins_mid_stream_misses_and_repeats_nothing(faulty_environment):
    first = await faulty_environment.start_session(checks_schema=False)
    other_editors = [await faulty_environment.start_editor(checks_schema=False) for _ in range(3)]
    turn = first.prompt("flood 30000 8")
    attached_sessions = []
    for number, editor in enumerate(other_editors):
        await first.editor.wait_for(lambda n=number: len(first.editor.received) > 10 + n * 5000)
        attached_sessions.append(await editor.open_session(first.id))
    await turn

    for session in attached_sessions:
        await session.editor.wait_for(lambda s=session: "done" in str(s.editor.received[-3:]))
        assert session.get_agent_text() == first.get_agent_text()


async def test_clients_receive_each_others_prompts_and_mode_changes(environment):
    first = await environment.start_session()
    second = await attach_client(environment, first)

    await second.prompt("From the second")
    await first.request("set_mode", modeId="autoEdit")

    await first.wait_for_agent_text("Scripted reply.")
    assert first.get_texts("user_message_chunk") == ["From the second"]
    assert not second.get_texts("user_message_chunk")
    [update] = await second.wait_for_updates("current_mode_update")
    assert update["currentModeId"] == "autoEdit"


async def test_a_permission_request_is_broadcast_and_the_first_response_applies(environment):
    first = await environment.start_session()
    first.editor.handlers["session/request_permission"] = never_respond
    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command="touch ran"))
    turn = first.prompt("Go")
    await first.wait_for_permission_request()

    late_editor = await environment.start_editor()
    late_editor.handlers["session/request_permission"] = select_option("allow_once")
    await late_editor.open_session(first.id)
    await turn

    assert (environment.project / "ran").exists()
    assert len(first.editor.get_calls("$/cancel_request")) == 1


async def test_prompts_queue_in_order_and_cancel_drops_only_the_senders(environment):
    first = await environment.start_session()
    second = await attach_client(environment, first)
    environment.queue_paused_reply("Busy")
    running = first.prompt("Running")
    await first.wait_for_agent_text("Busy")
    queued = [second.prompt("Second A"), second.prompt("Second B")]
    await second.editor.request("session/list")
    dropped = first.prompt("Dropped")

    first.cancel()

    results = await asyncio.gather(running, dropped, *queued)
    assert [result["stopReason"] for result in results] == ["cancelled"] * 2 + ["end_turn"] * 2
    prompt_texts = [request.get_parts()[-1]["text"] for request in environment.model.requests]
    assert prompt_texts == ["Running", "Second A", "Second B"]


async def test_a_turn_continues_while_any_client_is_attached(environment):
    first = await environment.start_session()
    second = await attach_client(environment, first)
    release = environment.queue_paused_reply("Half")
    turn = first.prompt("Go")
    await second.wait_for_agent_text("Half")

    await first.editor.quit()
    release()

    await second.wait_for_agent_text("Half and the rest.")
    assert (await expect_error(turn)).code == -32800


async def test_a_lingering_turn_waits_for_the_next_client(environment):
    first = await environment.start_session()
    first.editor.handlers["session/request_permission"] = never_respond
    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command="touch ran"))
    turn = first.prompt("Go", **build_linger_params(60))
    await first.wait_for_permission_request()
    await first.editor.quit()
    await expect_error(turn)

    second = await attach_client(environment, first)

    await second.wait_for_agent_text("Scripted reply.")
    assert (environment.project / "ran").exists()


async def test_a_lingering_turn_is_cancelled_after_its_timeout(environment):
    first = await environment.start_session()
    environment.queue_paused_reply("Half")
    turn = first.prompt("Go", **build_linger_params(0.2))
    await first.wait_for_agent_text("Half")
    await first.editor.quit()
    await expect_error(turn)

    await wait_until(lambda: not environment.get_daemon_status()["sessions"])

    assert "The turn was cancelled." in environment.run_cli("sessions", "show", first.id).stdout


async def test_another_brokers_session_is_refused_with_its_pid(faulty_environment):
    owner = await faulty_environment.start_session("--no-daemon")
    await owner.prompt("echo one")
    editor = await faulty_environment.start_editor()

    for request in (
        editor.open_session(owner.id),
        editor.request("session/delete", {"sessionId": owner.id}),
    ):
        assert (await expect_error(request)).data == {
            "pid": owner.editor.process.pid,
            "canFork": True,
        }

    owner.editor.process.kill()
    await owner.editor.quit()
    assert (await editor.open_session(owner.id)).get_agent_text() == "echo one"
