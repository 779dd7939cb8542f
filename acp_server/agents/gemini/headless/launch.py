"""Wraps the launch of `gemini --acp` in the adapter that runs `gemini -p` instead."""

import sys

from acp_server.processes.spawn import LaunchSpec


def build_headless_launch(launch: LaunchSpec) -> LaunchSpec:
    gemini_command = [arg for arg in launch.argv if arg != "--acp"]
    return launch._replace(
        key=f"{launch.key} headless",
        argv=[sys.executable, "-P", "-m", __package__, *gemini_command],
        is_single_use=True,
        spare=None,
    )
