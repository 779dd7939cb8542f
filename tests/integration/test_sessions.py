"""Opening, sharing, closing and deleting sessions."""

from tests.support.editor import expect_error
from tests.support.fakes import poll_until
from tests.unit.storage.helpers import hold_write_lock

COMPLETED = {"stopReason": "end_turn"}


async def test_a_client_that_loads_mid_turn_gets_each_chunk_once(harness):
    first, session_id = await harness.start_session()
    response, turn = await harness.start_turn(first, session_id)
    second = await harness.connect()
    loading = second.open_session(session_id)
    chunks = []

    def send_chunk_until_loaded():
        chunks.append(f"{len(chunks)} ")
        turn.send_text(chunks[-1])
        return loading.is_done

    await poll_until(send_chunk_until_loaded)
    turn.finish()
    await response
    await second.synchronize()
    assert second.get_texts(session_id) == ["hold", "".join(chunks)]
    assert second.get_turns(session_id) == first.get_turns(session_id)


async def test_two_concurrent_loads_on_one_connection_subscribe_once(harness):
    owner, session_id = await harness.start_session()
    await owner.prompt(session_id, "stored")
    client = await harness.connect()
    client.stream.is_writable.clear()  # Both replays wait until this response has been written.
    client.request("_broker/status")
    responses = [client.open_session(session_id) for _ in range(2)]
    subscribers = harness.broker.manager.sessions[session_id].subscribers
    await poll_until(lambda: len(subscribers.list_receiving()) == 3)
    client.stream.is_writable.set()
    for response in responses:
        await response

    await owner.prompt(session_id, "once")
    await client.synchronize()

    assert client.get_turns(session_id)[-1] == owner.get_turns(session_id)[-1]
    await harness.assert_no_leaks()


async def test_delete_cancels_the_turn_and_notifies_the_other_client(harness):
    owner, session_id = await harness.start_session()
    response, turn = await harness.start_turn(owner, session_id)
    other = await harness.connect()

    await other.call(session_id, "delete")

    assert await response == {"stopReason": "cancelled"}
    closed = await owner.wait_for_message("_broker/session_closed")
    assert closed["params"] == {"sessionId": session_id, "reason": "deleted"}
    assert "This session was deleted." in str(owner.get_updates(session_id))
    assert (await expect_error(owner.prompt(session_id, "more"))).code == -32002
    assert (await expect_error(owner.open_session(session_id))).code == -32002
    assert turn.process.sessions == {}
    await harness.assert_no_leaks()


async def test_a_request_during_a_close_does_not_reopen_the_session_in_the_agent(harness):
    owner, session_id = await harness.start_session()
    other = await harness.connect()
    [process] = harness.spawner.processes
    harness.spawner.ignored_methods.add("session/close")
    deletion = other.call(session_id, "delete")
    close_request = await process.wait_for_message("session/close")
    forwarded = owner.request("_vendor/ping", {"sessionId": session_id})
    await owner.synchronize()

    process.respond(close_request, {})

    await deletion
    await expect_error(forwarded)
    await harness.assert_no_leaks()


async def test_set_title_during_a_close_gets_a_response(harness):
    client, session_id = await harness.start_session()
    session = harness.broker.manager.sessions[session_id]
    await client.call(session_id, "close")
    # The handler has looked the session up just before it closed.
    await session.set_title("Late")
    assert session.record.title == "Late"


async def test_a_fork_copies_turns_and_options_and_is_independent(harness):
    client, parent_id = await harness.start_session()
    await client.set_option(parent_id, "model", "large")
    await client.prompt(parent_id, "shared")
    fork_id = (await client.open_session(parent_id, "fork"))["sessionId"]
    await client.prompt(fork_id, "only in the fork")
    assert harness.spawner.processes[0].sessions[fork_id]["model"] == "large"
    assert len(await harness.read_stored_turns(parent_id)) == 1
    await client.call(parent_id, "delete")
    assert len(await harness.read_stored_turns(fork_id)) == 2


async def test_a_stalled_client_is_dropped_without_blocking_others(harness):
    client, session_id = await harness.start_session()
    stalled = await harness.attach_client(session_id, "--max-backlog-mb=0.01")
    stalled.stream.is_writable.clear()
    for _ in range(3):
        assert await client.prompt(session_id, "x" * 10_000) == COMPLETED
    await poll_until(lambda: stalled.stream.is_closed)
    await harness.assert_no_leaks()


async def test_a_foreign_write_lock_fails_no_turn_and_delays_no_read(harness):
    client, session_id = await harness.start_session()
    await client.prompt(session_id, "before")
    response, turn = await harness.start_turn(client, session_id)
    await harness.store.flush()

    with hold_write_lock(harness.store.path):
        turn.send_text("during")
        turn.finish()
        await harness.clock.advance_time(6)
        reader = await harness.connect()
        reads = [
            reader.request("session/list"),
            reader.request("_broker/live"),
            reader.request("_broker/history", {"sessionId": session_id}),
        ]
        while not all(read.is_done for read in reads):  # Each waits briefly for queued writes.
            await harness.clock.advance_time(0.25)
            await reader.synchronize()
            assert harness.clock.get_time() < 500
        assert all("result" in read.message for read in reads)
        # No client is shown what the store does not have.
        assert (response.is_done, "during" in client.get_texts(session_id)) == (False, False)

    assert await response == COMPLETED
    assert client.get_texts(session_id)[-1] == "during"


async def test_an_os_error_in_a_background_task_fails_only_its_session(harness, caplog):
    client, failing_id = await harness.start_session()
    other_id = await client.new_session()
    response, turn = await harness.start_turn(client, other_id)

    async def raise_os_error(*args):
        raise OSError(24, "Too many open files")

    failing = harness.broker.manager.sessions[failing_id]
    await failing.binding.release()
    failing.driver.open_session = raise_os_error

    assert "Too many open files" in (await expect_error(client.prompt(failing_id, "x"))).message
    turn.finish()
    assert await response == COMPLETED
    await harness.assert_no_leaks()
    caplog.clear()


async def test_an_os_error_in_a_flush_fails_the_turn_and_not_the_session(
    harness, monkeypatch, caplog
):
    client, session_id = await harness.start_session()

    async def raise_os_error(**kwargs):
        raise OSError(5, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(harness.store, "flush", raise_os_error)
        assert "Input/output" in (await expect_error(client.prompt(session_id, "x"))).message

    assert await client.prompt(session_id, "next") == COMPLETED
    await harness.assert_no_leaks()
    caplog.clear()


async def test_shutdown_completes_while_an_agent_ignores_a_restore(harness):
    client, session_id = await harness.start_session("--agent=other-agent")
    await client.prompt(session_id, "one")
    await client.call(session_id, "close")
    harness.spawner.ignored_methods |= {"session/load", "session/close"}
    await client.open_session(session_id)
    response = client.prompt(session_id, "two")
    [process] = harness.spawner.processes
    await process.wait_for_message("session/load")
    await poll_until(lambda: len(client.get_turns(session_id)) == 3)
    has_stopped = []

    async def shut_down():
        await harness.broker.shut_down()
        has_stopped.append(True)

    harness.broker.services.tasks.start_soon(shut_down)
    await harness.clock.advance_time(5)

    assert "was stopped" in (await expect_error(response)).message
    await poll_until(lambda: has_stopped)
    assert process.exit_status is not None
