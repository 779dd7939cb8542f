"""Start and streaming, beside bare `gemini --acp`."""

import itertools
import statistics
import time

import psutil

from acp_clients.demo.model import build_text_reply
from acp_server.protocol.content import get_chunk_text
from tests.benchmarks.client import LeanClient
from tests.benchmarks.measure import (
    BARE,
    BROKERED,
    Row,
    compute_medians,
    create_environment,
    generate_chunk_texts,
    measure_milliseconds,
    wait_for_idle_processes,
)


def measure_first_reply(environment, command, cwd=None):
    time.sleep(0.5)  # Lets the previous run's processes become idle.
    with LeanClient(command, environment, cwd) as client:
        client.prompt(client.new_session())
        return (client.first_text_at - client.start_time) * 1000


def benchmark_start():
    with create_environment() as environment:

        def measure_cold_start():
            environment.run_cli("daemon", "stop")
            return measure_first_reply(environment, BROKERED)

        measure_first_reply(environment, BARE)
        measure_cold_start()
        time.sleep(6)  # The first Gemini saves its compile cache.
        bare, cold_start, warm = compute_medians(
            9,
            lambda: measure_first_reply(environment, BARE),
            measure_cold_start,
            lambda: measure_first_reply(environment, BROKERED),
        )
        yield Row("Launch to first reply, warm", warm, bare, target=20)
        yield Row("Launch to first reply, cold", cold_start, bare, target=1.5)


def benchmark_new_workspace():
    with create_environment() as environment:
        directories = (environment.make_directory(str(index)) for index in itertools.count())

        def measure_new_workspace(command):
            wait_for_idle_processes(environment)
            return measure_first_reply(environment, command, next(directories))

        for _ in range(2):  # The second launch key starts the first spare process.
            measure_new_workspace(BROKERED)
        times = compute_medians(
            9, lambda: measure_new_workspace(BROKERED), lambda: measure_new_workspace(BARE)
        )
    yield Row("Launch to first reply, new workspace", *times, target=4.5)


def benchmark_stream():
    for count, run_count in ((5000, 15), (50_000, 3)):
        texts = list(generate_chunk_texts(count))
        with (
            create_environment() as environment,
            LeanClient(BARE, environment) as bare,
            LeanClient(BROKERED, environment) as broker,
        ):

            def measure_stream_once(client, texts=texts, environment=environment):
                session_id = client.new_session()
                environment.model.enqueue_replies(build_text_reply(*texts))
                time.sleep(0.3)
                updates = []
                client.on_update = lambda message: updates.append(message["params"]["update"])
                elapsed = measure_milliseconds(client.prompt, session_id)
                assert "".join(get_chunk_text(update) or "" for update in updates) == "".join(texts)
                return elapsed

            times = compute_medians(
                run_count, lambda: measure_stream_once(broker), lambda: measure_stream_once(bare)
            )
        yield Row(f"A stream of {count:,} chunks", *times, target=1)


def benchmark_relay():
    """From a scripted child, which leaves the processor to the broker."""

    def measure_delays(client):
        delays_ms = []

        def record_delay(message):
            if sent_at := message["params"]["update"].get("sentAt"):
                delays_ms.append((time.monotonic() - sent_at) * 1000)

        session_id, client.on_update = client.new_session(), record_delay
        client.prompt(session_id, "tick 3000")
        client.on_update = lambda message: None
        return statistics.quantiles(delays_ms, n=100)

    with create_environment() as environment:
        environment.use_faulty_agent()
        with LeanClient(BARE, environment) as bare, LeanClient(BROKERED, environment) as broker:
            direct, brokered = measure_delays(bare), measure_delays(broker)
            yield Row("Delay added to an update, median", brokered[49] - direct[49])
            yield Row("Delay added to an update, 99th percentile", brokered[98] - direct[98])

            def measure_relay(prompt, before="Hello"):
                session_id = broker.new_session()
                broker.prompt(session_id, before)
                return measure_milliseconds(broker.prompt, session_id, prompt)

            small, large, after_large, unjoined = compute_medians(
                3,
                lambda: measure_relay("burst 50000 12"),
                lambda: measure_relay("burst 500000 12"),
                lambda: measure_relay("burst 50000 12", "x" * 2**23),
                lambda: measure_relay("flood 50000 12"),
            )
    yield Row("Relay of 50,000 text chunks", small, target=1000)
    yield Row("Relay of 500,000 text chunks", large, target=10_000)
    yield Row("Relay of 50,000 text chunks after an 8 MB prompt", after_large, target=1000)
    yield Row("Relay of 50,000 updates that cannot be joined", unjoined, target=5000)


def benchmark_idle():
    with create_environment() as environment:
        with LeanClient(BROKERED, environment) as client:
            client.prompt(client.new_session())
        daemon = psutil.Process(environment.get_daemon_status()["pid"])
        time.sleep(2)  # It trims its memory once, a second after the client has left.
        # Linux's clock for another process. psutil's times come in steps of 10 ms.
        clock = ~daemon.pid << 3 | 2
        before = time.clock_gettime(clock)
        time.sleep(20)
        cpu_time_ms = (time.clock_gettime(clock) - before) * 1000
        yield Row("Idle daemon, resident", daemon.memory_info().rss / 2**20, unit="MB", target=40)
        yield Row("Idle daemon, processor time in 20 s", cpu_time_ms, target=20)
