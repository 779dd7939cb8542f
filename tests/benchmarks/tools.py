"""A turn with independent tool calls, beside bare `gemini --acp`."""

from acp_clients.demo.model import build_chunk
from tests.benchmarks.client import LeanClient
from tests.benchmarks.measure import (
    BARE,
    BROKERED,
    Row,
    compute_medians,
    create_environment,
    measure_milliseconds,
)

COMMAND_COUNT = 6


def benchmark_tools():
    calls = [
        {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
        for command in (f"sleep 0.6; echo finished {index}" for index in range(COMMAND_COUNT))
    ]
    with (
        create_environment() as environment,
        LeanClient([*BARE, "--yolo"], environment) as bare,
        LeanClient([*BROKERED, "--yolo"], environment) as broker,
    ):

        def time_turn(client):
            session_id = client.new_session()
            environment.model.enqueue_replies([build_chunk(*calls, finish="STOP")])
            elapsed = measure_milliseconds(client.prompt, session_id)
            results = environment.get_last_request().body["contents"][-1]
            assert str(results).count("finished") == COMMAND_COUNT
            return elapsed

        times = compute_medians(3, lambda: time_turn(broker), lambda: time_turn(bare))
    yield Row("A turn with six independent 0.6 s commands", *times, target=3)
