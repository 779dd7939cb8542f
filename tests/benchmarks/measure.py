"""The isolated environment, the timers and the report rows of all benchmarks."""

import hashlib
import statistics
import tempfile
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil

from acp_clients.demo.model import ScriptedModel
from tests.support.environment import IsolatedEnvironment
from tests.support.programs import BROKER

BARE = ["gemini", "--acp"]
BROKERED = [BROKER, "--acp"]


class Row(NamedTuple):
    name: str
    broker: float
    bare: float | None = None
    unit: str = "ms"
    # The floor for bare / broker where there is a bare figure, else the ceiling for the broker's.
    target: float | None = None

    @property
    def is_met(self):
        if self.target is None:
            return True
        return self.bare / self.broker >= self.target if self.bare else self.broker <= self.target

    def format_cells(self):
        bare, gain = (
            (self._format_value(self.bare), f"{format_rounded(self.bare / self.broker)}x")
            if self.bare
            else ("", "")
        )
        target = (
            ""
            if self.target is None
            else f"{self.target:g}x"
            if self.bare
            else f"under {self.target:g} {self.unit}"
        )
        return [
            self.name,
            bare,
            self._format_value(self.broker),
            gain,
            target + ("" if self.is_met else " MISSED"),
        ]

    def _format_value(self, value):
        return f"{format_rounded(value)} {self.unit}"


def format_rounded(value):
    """Keeps two significant digits, because runs differ in the second."""
    return f"{float(f'{value:.2g}'):,g}"


@contextmanager
def create_environment():
    with tempfile.TemporaryDirectory(prefix="gb-") as root, ScriptedModel() as model:
        environment = IsolatedEnvironment(root, model)
        try:
            yield environment
        finally:
            environment.run_cli("daemon", "stop")


def get_cpu_seconds(environment):
    """Returns the processor time that the environment's running processes have used."""
    total = 0
    for process in environment.list_processes():
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:2])
    return total


def wait_for_idle_processes(environment):
    """Returns once the processes have been idle for longer than the delay of a spare's start."""
    previous = None
    while previous is None or abs(get_cpu_seconds(environment) - previous) > 0.03:
        previous = get_cpu_seconds(environment)
        time.sleep(1.5)


def generate_chunk_texts(count):
    """Gemini's loop detector would stop text that repeats. Every fortieth ends a paragraph."""
    tokens = (hashlib.md5(b"%d" % n).hexdigest()[:12] for n in range(count))
    return [token + (" " if n % 40 else "\n\n") for n, token in enumerate(tokens)]


def measure_milliseconds(action, *args, **kwargs):
    start_time = time.perf_counter()
    action(*args, **kwargs)
    return (time.perf_counter() - start_time) * 1000


def compute_medians(runs, *measures):
    """Interleaves `measures`, so that a change of the machine's load affects all equally."""
    rounds = [[measure() for measure in measures] for _ in range(runs)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]
