"""Warm starts of the other agents, each beside the same agent without the broker."""

import time

from tests.benchmarks.client import LeanClient
from tests.benchmarks.measure import BROKERED, Row, compute_medians, create_environment
from tests.support.agent_model import DEFAULT_REPLY, serve_agent_model
from tests.support.environment import write_file
from tests.support.other_agents import COMMANDS, install_agent


def measure_first_reply(environment, command):
    """Qwen sends empty chunks first, so this waits for the reply's text."""
    time.sleep(2)  # Lets the previous run's processes exit.
    reply_times = []
    with LeanClient(command, environment) as client:

        def record_reply(message):
            if DEFAULT_REPLY in str(message):
                reply_times.append(time.perf_counter())

        client.on_update = record_reply
        opened = client.request("session/new", cwd=str(environment.project), mcpServers=[])
        client.prompt(opened["sessionId"])
    return (reply_times[0] - client.start_time) * 1000


def measure_agent(name, *, has_spare_session=False):
    with create_environment() as environment, serve_agent_model() as model:
        install_agent(environment, name, model)
        if has_spare_session:
            write_file(environment.config_file, f"[agents.{name}]\nspare_session = true")
        measures = [
            lambda: measure_first_reply(environment, COMMANDS[name]),
            lambda: measure_first_reply(environment, [*BROKERED, "--agent", name]),
        ]
        compute_medians(1, *measures)
        bare, warm = compute_medians(5, *measures)
    label = f"Launch to first reply, warm, `--agent {name}`"
    return Row(label + " with `spare_session`" * has_spare_session, warm, bare, target=5)


def benchmark_agents():
    yield from map(measure_agent, COMMANDS)
    for name in ("claude", "codex"):
        yield measure_agent(name, has_spare_session=True)
