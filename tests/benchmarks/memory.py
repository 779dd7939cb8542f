"""Memory with many editors, many workspaces and a large message."""

import re
import time
from contextlib import ExitStack
from pathlib import Path

from tests.benchmarks.client import LeanClient
from tests.benchmarks.measure import (
    BARE,
    BROKERED,
    Row,
    create_environment,
    measure_milliseconds,
    wait_for_idle_processes,
)

WORKSPACE_COUNT = 20
SESSION_IDLE_SECONDS = 30


def get_total_megabytes(environment):
    """Returns the proportional set size of all the environment's processes."""
    return sum(process.memory_full_info().pss for process in environment.list_processes()) / 2**20


def benchmark_memory():
    def measure_eight_editors(command):
        with create_environment() as environment, ExitStack() as editors:
            for _ in range(8):
                client = editors.enter_context(LeanClient(command, environment))
                client.prompt(client.new_session())
            time.sleep(2)
            return get_total_megabytes(environment)

    sizes = map(measure_eight_editors, (BROKERED, BARE))
    yield Row("Eight editors, memory", *sizes, "MB", target=6)


def benchmark_workspaces():
    command = [*BROKERED, f"--session-idle-seconds={SESSION_IDLE_SECONDS}"]
    with create_environment() as environment, ExitStack() as editors:
        sessions = []

        def use_sessions():
            for client, session_id in sessions:
                client.request("_gemini/jobs", sessionId=session_id)

        for index in range(WORKSPACE_COUNT):
            directory = environment.make_directory(str(index))
            client = editors.enter_context(LeanClient(command, environment, directory))
            sessions.append((client, client.new_session()))
            client.prompt(sessions[-1][1])
            use_sessions()
        wait_for_idle_processes(environment)
        use_sessions()
        yield Row("20 open workspaces, in use", get_total_megabytes(environment), unit="MB")
        while any(child["sessions"] for child in environment.get_daemon_status()["children"]):
            time.sleep(2)
        wait_for_idle_processes(environment)
        idle_size = get_total_megabytes(environment)
        yield Row("20 open workspaces, idle", idle_size, unit="MB", target=1500)
        client, session_id = sessions[0]
        yield Row(
            "A turn that restores an idle session", measure_milliseconds(client.prompt, session_id)
        )


def benchmark_large_message():
    """With a scripted agent, since Gemini would reject the prompt."""
    for name, text in (("ASCII", "word " * 12_000_000), ("Unicode", "wörd 🙂 " * 5_450_000)):
        with create_environment() as environment:
            environment.use_faulty_agent()
            with LeanClient(BROKERED, environment) as client:
                client.prompt(client.new_session(), text)
                wait_for_idle_processes(environment)
                status = Path(f"/proc/{environment.get_daemon_status()['pid']}/status").read_text()
        peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
        yield Row(f"The daemon's peak memory, a 60 MB {name} prompt", peak, unit="MB", target=400)
