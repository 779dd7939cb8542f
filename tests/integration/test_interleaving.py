"""The invariants hold for any sequence of commands from several clients, sent without waiting."""

import asyncio
import itertools

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.fakes import poll_until
from tests.support.in_process import start_broker

CLIENT_INDEXES = st.integers(0, 1)


class SharedSessionMachine(RuleBasedStateMachine):
    """Most rules only queue a message. The event loop runs in the rules that call `_run`."""

    def __init__(self, home):
        super().__init__()
        self._crash_count = 0
        self._runner = asyncio.Runner()
        self._run = self._runner.run
        self._harness, self._stop_broker = self._run(start_broker(home))
        self._observer, self._session_id = self._run(self._harness.start_session())
        self._clients = [self._attach_client(), self._attach_client()]

    @rule(index=CLIENT_INDEXES, text=st.sampled_from(["echo", "hold"]))
    def send_prompt(self, index, text):
        self._clients[index].prompt(self._session_id, text)

    @rule(index=CLIENT_INDEXES)
    def cancel_turn(self, index):
        self._clients[index].cancel(self._session_id)

    @rule(index=CLIENT_INDEXES)
    def load_session(self, index):
        self._clients[index].open_session(self._session_id)

    @rule(index=CLIENT_INDEXES)
    def close_session(self, index):
        self._clients[index].call(self._session_id, "close")

    @rule(index=CLIENT_INDEXES, model=st.sampled_from(["small", "large"]))
    def set_model(self, index, model):
        self._clients[index].set_option(self._session_id, "model", model)

    @rule(index=CLIENT_INDEXES)
    def rewind_one_turn(self, index):
        params = {"sessionId": self._session_id, "turnCount": 1}
        self._clients[index].request("_broker/rewind", params)

    @rule(index=CLIENT_INDEXES)
    def reconnect_client(self, index):
        self._clients[index].disconnect()
        self._clients[index] = self._attach_client()

    @rule(index=CLIENT_INDEXES)
    def wait_for_broker(self, index):
        self._run(self._clients[index].request("session/list"))

    @rule(finishes=st.booleans())
    def stream_from_agent(self, finishes):
        for process in self._harness.spawner.list_running():
            for turn in list(process.running_turns.values()):
                turn.send_text("chunk ")
                if finishes:
                    turn.finish()

    # A third crash in a row would delay the restart, and the fake clock does not advance.
    @precondition(lambda self: self._crash_count < 2)
    @rule()
    def crash_agent(self):
        self._crash_count += 1
        self._harness.spawner.processes[-1].exit()

    @invariant()
    def check_responses_and_prompts(self):
        assert self._harness.spawner.protocol_errors == []
        for client in self._harness.clients:
            assert set(client.response_counts.values()) <= {1}

    def teardown(self):
        with self._runner:
            try:
                self._run(self._check_final_state())
            finally:
                self._run(self._stop_broker())

    def _attach_client(self):
        return self._run(self._harness.attach_client(self._session_id))

    def _finish_turns(self):
        """Returns whether every client has all its responses."""
        self.stream_from_agent(finishes=True)
        clients = self._harness.clients
        return all(item.is_done for client in clients for item in client.responses.values())

    async def _check_final_state(self):
        harness, session_id = self._harness, self._session_id
        await poll_until(self._finish_turns)
        last_response = self._observer.prompt(session_id, "last")
        await poll_until(self._finish_turns)
        assert "result" in last_response.message
        turns = self._observer.get_turns(session_id)
        assert all("end" in turn for turn in turns)
        assert turns == (await harness.attach_client(session_id)).get_turns(session_id)
        assert turns == await harness.read_stored_turns(session_id)
        await harness.assert_no_leaks()


def test_every_request_gets_one_response_and_all_transcripts_agree(isolated_home, caplog):
    homes = (isolated_home / str(number) for number in itertools.count())
    run_state_machine_as_test(
        lambda: SharedSessionMachine(next(homes)),
        settings=settings(max_examples=25, stateful_step_count=20),
    )
    assert [record.exc_info for record in caplog.records if record.exc_info] == []
