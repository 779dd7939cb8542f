from tests.support.editor import build_text_block
from tests.unit.storage.helpers import hold_write_lock


async def test_steering_is_acknowledged_only_after_it_is_stored(harness):
    client, session_id = await harness.start_session()
    response, turn = await harness.start_turn(client, session_id)
    await harness.store.flush()

    with hold_write_lock(harness.store.path):
        params = {"sessionId": session_id, "prompt": [build_text_block("Use tabs")]}
        steering = client.request("_session/steering", params)
        await harness.spawner.list_running()[0].wait_for_message("_session/steering")
        await client.synchronize()
        assert not steering.is_done

    assert await steering == {}
    turn.finish()
    await response
    assert "Use tabs" in str(await harness.read_stored_turns(session_id))
