"""The cost of tracking a command's changes, and of reviewing and rewinding a long session."""

import os

from acp_clients.demo.model import build_tool_reply
from tests.benchmarks.client import LeanClient
from tests.benchmarks.measure import (
    BROKERED,
    Row,
    compute_medians,
    create_environment,
    measure_milliseconds,
)
from tests.benchmarks.store import run_conversation
from tests.support.environment import write_file

COMMIT_ALL = (
    "git init -q && git add . &&"
    " git -c user.name=A -c user.email=a@b -c gc.autoDetach=false commit -qm A"
)


def generate_files(directory, file_count):
    for number in range(file_count):
        path = directory / f"package{number // 1000}" / f"module{number // 50}" / f"{number}.py"
        write_file(path, f"value = {number}\n" * 20)
        os.utime(path, (1e9, 1e9))  # Git reads every file that is as new as its index.


def measure_turns(environment):
    """Returns the time that a command adds to a turn, and whether its change was recorded."""
    with LeanClient([*BROKERED, "--yolo"], environment) as client:
        session_id = client.new_session()

        def measure_command():
            command = "echo 1 >> package0/module0/0.py"
            environment.model.enqueue_replies(
                build_tool_reply("run_shell_command", command=command)
            )
            return measure_milliseconds(client.prompt, session_id)

        prompt_time, command_time = compute_medians(
            15, lambda: measure_milliseconds(client.prompt, session_id), measure_command
        )
        changes = client.request("_broker/changes", sessionId=session_id)
        return command_time - prompt_time, not changes["warnings"]


def benchmark_tracking():
    """Compares the same files before and after `git init`."""
    for file_count, target in ((1000, 50), (10_000, 300), (100_000, 300)):
        with create_environment() as environment:
            generate_files(environment.project, file_count)
            baseline, _ = measure_turns(environment)
            assert environment.run("sh", "-c", COMMIT_ALL).returncode == 0
            elapsed, is_tracked = measure_turns(environment)
        name = f"Tracking adds to a command, {file_count:,} files"
        yield Row(name if is_tracked else f"{name} (timed out)", elapsed - baseline, target=target)


def benchmark_rewind():
    with create_environment() as environment, LeanClient(BROKERED, environment) as client:
        session_id, _ = run_conversation(environment, client, 1000)

        def rewind_turns(turn_count):
            params = {"sessionId": session_id, "turnCount": turn_count}
            return measure_milliseconds(client.request, "_broker/rewind", **params)

        [elapsed] = compute_medians(5, lambda: rewind_turns(1))
        yield Row("Rewind of a 1,000-turn session by one turn", elapsed, target=300)
        yield Row("Rewind of a 1,000-turn session to its start", rewind_turns(995), target=300)
