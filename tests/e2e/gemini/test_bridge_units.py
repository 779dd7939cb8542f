"""Compares parts of the bridge with the unpatched code of Gemini's core module."""

import json
from pathlib import Path

from tests.support.programs import GEMINI


def run_check(environment, name):
    process = environment.run("node", Path(__file__).with_name("bridge_checks.mjs"), name, GEMINI)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def test_the_loop_detector_matches_the_unpatched_one(environment):
    results = run_check(environment, "loopDetector")

    assert results["actual"] == results["expected"]
    # Both results occur after the detector has begun to drop old text.
    late_results = [is_loop for is_loop, position in results["expected"] if position > 4800]
    assert min(late_results.count(True), late_results.count(False)) >= 10


def test_static_state_and_events_are_per_session(environment):
    result = run_check(environment, "isolation")

    assert len(result["sharedBefore"]) == 5
    assert (result["sharedAfter"], result["receivers"]) == ([], ["second"])
