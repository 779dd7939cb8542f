import weakref
from types import SimpleNamespace

import pytest

from acp_server.errors import BrokerError, RequestCancelledError
from acp_server.sessions.turn_queue import Turn, TurnPhase, TurnQueue


def add_turn(queue, client="editor", linger_seconds=0):
    turn = Turn(SimpleNamespace(client=client), {}, linger_seconds)
    queue.add(turn)
    return turn


def start_turn(queue, **options):
    turn = add_turn(queue, **options)
    assert queue.select_next_turn() is turn
    turn.phase.move_to(TurnPhase.RUNNING)
    return turn


async def test_the_next_turn_waits_until_the_agent_has_stopped():
    queue = TurnQueue()
    running, cancelled, last = start_turn(queue), add_turn(queue), add_turn(queue)
    cancelled.cancel()
    running.cancel()
    assert queue.select_next_turn() is None

    running.phase.move_to(TurnPhase.FINISHED)

    assert queue.select_next_turn() is last
    assert await cancelled.response.get_result() == {"stopReason": "cancelled"}


async def test_only_the_first_outcome_is_sent():
    turn = start_turn(TurnQueue())
    turn.end(BrokerError("Failed"))
    turn.cancel()
    turn.send_response()
    with pytest.raises(BrokerError, match="Failed"):
        await turn.response.get_result()


@pytest.mark.parametrize(
    ("linger_seconds", "has_other_clients", "deadline"), [(0, True, None), (5, False, 15)]
)
async def test_a_turn_can_outlive_its_sender(linger_seconds, has_other_clients, deadline):
    queue = TurnQueue()
    turn = start_turn(queue, linger_seconds=linger_seconds)
    own, foreign = add_turn(queue), add_turn(queue, "other")

    queue.handle_detach("editor", 10, has_other_clients=has_other_clients)

    assert (turn.is_running, turn.linger_deadline) == (True, deadline)
    assert (own.phase.current, foreign.phase.current) == (TurnPhase.FINISHED, TurnPhase.QUEUED)
    with pytest.raises(RequestCancelledError):
        await turn.response.get_result()


async def test_a_finished_turn_is_freed_and_its_interruption_is_remembered():
    queue = TurnQueue()
    reference = weakref.ref(start_turn(queue))
    queue.cancel_current()
    queue.current.phase.move_to(TurnPhase.FINISHED)

    queue.select_next_turn()
    queue.select_next_turn()

    assert reference() is None
    assert queue.was_interrupted
