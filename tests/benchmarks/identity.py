"""`ps`, and what the hook adds to a turn in a terminal."""

import json
import time
import uuid

from acp_server.identity import sidecar
from tests.benchmarks.client import LeanClient
from tests.benchmarks.measure import (
    BROKERED,
    Row,
    compute_medians,
    create_environment,
    measure_milliseconds,
)
from tests.support.environment import write_file


def benchmark_ps():
    for stale_count, target in ((50, 150), (10_000, 600)):
        with create_environment() as environment, LeanClient(BROKERED, environment) as client:
            client.prompt(client.new_session())
            for number in range(stale_count):
                record = sidecar.build_record(4_000_000 + number, str(uuid.uuid4()), "/", None)
                directory = (
                    environment.gemini_home / "tmp" / f"p{number % 40}" / record["session_id"]
                )
                write_file(directory / sidecar.NAME, json.dumps(record))
            [elapsed] = compute_medians(
                9, lambda environment=environment: measure_milliseconds(environment.run_cli, "ps")
            )
        yield Row(f"`ps` with {stale_count:,} stale sidecars", elapsed, target=target)


def benchmark_hook():
    """Runs the hook's command as Gemini does. A turn has it once before and once after."""
    with create_environment() as environment:
        session_id = environment.run_terminal_turn("Hello")
        environment.run_cli("hook", "install")
        file = environment.gemini_home / "extensions" / "gemini-broker" / "hooks" / "hooks.json"
        command = json.loads(file.read_text())["hooks"]["BeforeAgent"][0]["hooks"][0]["command"]

        def measure_event(name):
            time.sleep(0.3)
            event = {"hook_event_name": name, "session_id": session_id, "timestamp": ""}
            stdin = json.dumps({**event, "cwd": str(environment.project)})
            return measure_milliseconds(environment.run, "bash", "-c", command, stdin=stdin)

        [elapsed] = compute_medians(
            9, lambda: measure_event("BeforeAgent") + measure_event("AfterAgent")
        )
    yield Row("The hook, for one turn", elapsed, target=50)
