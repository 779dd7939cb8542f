"""`exec`, `chat` and `models`, each beside Gemini's own way to do the same."""

import os
import time

from acp_clients.demo.model import build_text_reply
from tests.benchmarks.measure import (
    Row,
    compute_medians,
    create_environment,
    generate_chunk_texts,
    measure_milliseconds,
)
from tests.support.programs import BROKER
from tests.support.terminal import Terminal


def benchmark_exec():
    with create_environment() as environment:

        def measure_command(*command, stdin=""):
            def run():
                assert environment.run(*command, stdin=stdin).stdout.strip() == "Scripted reply."

            time.sleep(0.5)
            return measure_milliseconds(run)

        def measure_cold_run():
            environment.run_cli("daemon", "stop")
            return measure_command(BROKER, "exec", "Hello")

        large = os.urandom(500_000).hex()
        bare, cold_run, warm, headless, bare_large, warm_large = compute_medians(
            7,
            lambda: measure_command("gemini", "-p", "Hello"),
            measure_cold_run,
            lambda: measure_command(BROKER, "exec", "Hello"),
            lambda: measure_command(BROKER, "exec", "--backend=headless", "Hello"),
            lambda: measure_command("gemini", "-p", "Hello", stdin=large),
            lambda: measure_command(BROKER, "exec", "Hello", stdin=large),
        )
    yield Row("`exec`, warm", warm, bare, target=12)
    yield Row("`exec`, cold", cold_run, bare, target=1)
    yield Row("`exec`, headless", headless, bare)
    yield Row("`exec`, warm, a 1 MB prompt", warm_large, bare_large)


def benchmark_chat():
    """In tmux, from the launch until the reply's last word is on the screen."""
    with create_environment() as environment, Terminal(environment) as terminal:

        def measure_until_displayed(count, *command):
            environment.model.enqueue_replies(
                build_text_reply(*generate_chunk_texts(count), "Finished")
            )
            time.sleep(1)
            start_time = time.perf_counter()
            terminal.start(*command)
            while "Finished" not in terminal.run_tmux("capture-pane", "-p", "-t", "test"):
                time.sleep(0.02)
            elapsed = (time.perf_counter() - start_time) * 1000
            terminal.start("true")
            return elapsed

        for count in (500, 5000):
            times = compute_medians(
                5,
                lambda count=count: measure_until_displayed(count, BROKER, "chat", "Hello"),
                lambda count=count: measure_until_displayed(count, "gemini", "-i", "Hello"),
            )
            yield Row(f"`chat`, warm, a reply of {count:,} chunks", *times)


def benchmark_models():
    with create_environment() as environment:
        times = compute_medians(
            5,
            lambda: measure_milliseconds(environment.run_cli, "models"),
            lambda: measure_milliseconds(environment.run, "gemini", "--list-models"),
        )
    yield Row("`models`, cached", *times)
