"""Spawns an agent's process. A cold daemon runs this before it imports its event loop."""

import hashlib
import subprocess
from typing import NamedTuple

from acp_server import platforms, process_attributes
from acp_server.errors import AgentProcessError

# Runs in the agent's process group and reads a pipe that only the broker holds open. However the
# broker exits, the pipe closes and the group is killed.
_WATCHDOG_SCRIPT = "trap '' TERM; read line; kill -TERM 0; sleep 1; kill -KILL 0"

# These differ between any two shells or windows. They are not passed to agents.
VOLATILE_VARIABLES = frozenset(
    """_ PWD OLDPWD SHLVL COLUMNS LINES WINDOWID GPG_TTY SSH_TTY TERM_SESSION_ID ITERM_SESSION_ID
    WT_SESSION KITTY_WINDOW_ID WEZTERM_PANE ALACRITTY_WINDOW_ID GNOME_TERMINAL_SCREEN TMUX_PANE
    TMUX ZELLIJ ZELLIJ_PANE_ID ZELLIJ_SESSION_NAME NVIM VSCODE_PID
    STARSHIP_SESSION_KEY TERM COLORTERM TERM_PROGRAM TERM_PROGRAM_VERSION""".split()  # noqa: SIM905
)


class LaunchSpec(NamedTuple):
    """How to start an agent. Sessions whose specs have the same key may share a process."""

    key: str
    name: str
    version: str | None
    argv: list[str]
    env: dict[str, str]
    cwd: str
    # See `acp_server.process_attributes`.
    attributes: str
    # Added to the error if the agent does not respond in time.
    timeout_hint: str = ""
    # Pairs of a text in a failed agent's output and the hint that is then added to the error.
    error_hints: tuple[tuple[str, str], ...] = ()
    # Whether the process serves one session and exits with it.
    is_single_use: bool = False
    # A process that can be started in advance, and then be assigned this launch. See spare.py.
    spare: LaunchSpec | None = None


class SpawnedProcess(NamedTuple):
    launch: LaunchSpec
    agent: subprocess.Popen[bytes]
    watchdog: subprocess.Popen[bytes] | None


def remove_volatile_variables(env: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in VOLATILE_VARIABLES}


def compute_launch_key(argv: list[str], env: dict[str, str], *other_inputs: object) -> str:
    inputs = ascii((argv, sorted(env.items()), other_inputs))
    return hashlib.sha256(inputs.encode()).hexdigest()[:32]


def spawn_process(launch: LaunchSpec) -> SpawnedProcess:
    command = process_attributes.wrap_command(launch.argv, launch.attributes)
    umask = process_attributes.get_umask(launch.attributes)
    try:
        agent = platforms.start_process_group(command, launch.cwd, launch.env, umask)
    except OSError as error:
        raise AgentProcessError(f"{launch.name} could not be started: {error}") from None
    if platforms.is_windows():
        return SpawnedProcess(launch, agent, None)
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG_SCRIPT],
        cwd="/",
        env={"PATH": "/bin:/usr/bin"},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=agent.pid,
    )
    return SpawnedProcess(launch, agent, watchdog)
