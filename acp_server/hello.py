"""The hello line: the handshake that a client sends to the broker before any ACP message.

It is hex-encoded so that the environment may contain any bytes, and so that the stdio proxy need
not import `json`, which would take a tenth of a warm start.
"""

import os

from acp_server import process_attributes

ACCEPTED = b"\n"
MAX_BYTES = 8 * 1024 * 1024
# A client with one of these flags is about to open a session, so its agent is started at once.
ACP_FLAGS = ("--acp", "--experimental-acp")
NO_DAEMON = "--no-daemon"
# Set by a client that runs the broker in its own process because the daemon did not start.
DAEMON_ERROR_VARIABLE = "GEMINI_BROKER_DAEMON_ERROR"


def encode(cwd: str, args: list[str], env: dict[str, str]) -> bytes:
    fields = [str(os.getpid()), process_attributes.read_current(), cwd, str(len(args)), *args]
    fields += [f"{name}={value}" for name, value in env.items()]
    return os.fsencode("\0".join(fields)).hex().encode() + b"\n"


def decode(line: bytes) -> tuple[int, str, str, list[str], dict[str, str]]:
    """Returns the pid, process attributes, directory, flags and environment. Raises ValueError."""
    pid, attributes, cwd, count, *rest = os.fsdecode(bytes.fromhex(line.decode())).split("\0")
    args, variables = rest[: int(count)], rest[int(count) :]
    return int(pid), attributes, cwd, args, dict(variable.split("=", 1) for variable in variables)
