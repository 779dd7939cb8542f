"""Listing and searching many sessions, and loading a long one."""

import hashlib
import statistics
import uuid

import anyio

from acp_clients.demo.model import build_text_reply
from acp_server.storage.records import SessionRecord
from acp_server.storage.store import open_store
from tests.benchmarks.client import LeanClient
from tests.benchmarks.measure import (
    BARE,
    BROKERED,
    Row,
    compute_medians,
    create_environment,
    measure_milliseconds,
)


async def save_sessions(path, count):
    async with open_store(path) as store:
        for number in range(count):
            cwd, title = f"/projects/{number % 200}", f"Session {number}"
            store.sessions.save(SessionRecord(str(uuid.uuid4()), cwd, "gemini", title=title))
        await store.flush()


def benchmark_listing():
    for count, target in ((10_000, 20), (100_000, None)):
        with create_environment() as environment:
            anyio.run(save_sessions, environment.data_directory / "sessions.db", count)
            with LeanClient(BROKERED, environment) as client:
                client.new_session()
                page, command, search = compute_medians(
                    9,
                    lambda client=client: measure_milliseconds(client.request, "session/list"),
                    lambda environment=environment: measure_milliseconds(
                        environment.run_cli, "sessions", "list"
                    ),
                    lambda environment=environment: measure_milliseconds(
                        environment.run_cli, "sessions", "list", "session 77"
                    ),
                )
        yield Row(f"First page of {count:,} sessions", page, target=target)
        yield Row(f"`sessions list`, {count:,} sessions", command)
        yield Row(f"`sessions list WORDS`, {count:,} sessions", search)


def run_conversation(environment, client, turn_count):
    """Returns the id of a new session with `turn_count` turns, and the time of each."""
    session_id, times = client.new_session(), []
    client.request("session/set_model", sessionId=session_id, modelId=client.last_model_id)
    for number in range(turn_count):
        digest = hashlib.sha256(b"%d" % number).hexdigest()
        environment.model.enqueue_replies(build_text_reply(f"**Answer {number}**: ", f"`{digest}`"))
        times.append(measure_milliseconds(client.prompt, session_id, f"Question {number}"))
        environment.model.requests.clear()
    return session_id, times


def benchmark_replay():
    with create_environment() as environment:
        with LeanClient(BROKERED, environment) as client:
            session_id, _ = run_conversation(environment, client, 1000)

        def load(command):
            with LeanClient(command, environment) as client:
                client.prompt(client.new_session())
                client.update_count = 0
                elapsed = measure_milliseconds(
                    lambda: (client.load(session_id), client.wait_for_updates(2000))
                )
                client.prompt(session_id)  # Waits for the broker's Gemini to have loaded it too.
                return elapsed

        brokered, bare = compute_medians(3, lambda: load(BROKERED), lambda: load(BARE))
        [show_time] = compute_medians(
            5, lambda: measure_milliseconds(environment.run_cli, "sessions", "show", session_id)
        )
    yield Row("Replay of 1,000 turns", brokered, bare, target=2)
    yield Row("`sessions show`, 1,000 turns", show_time)

    with create_environment() as environment:
        environment.use_faulty_agent()
        with LeanClient(BROKERED, environment) as client:
            times = run_conversation(environment, client, 5000)[1]
    yield Row("The broker's cost of a turn, turns 1 to 100", statistics.median(times[:100]))
    yield Row("The broker's cost of a turn, turns 4,901 to 5,000", statistics.median(times[-100:]))
