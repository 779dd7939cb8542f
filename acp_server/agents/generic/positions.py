"""The stored history of an agent that keeps its own: positions in that agent's sessions. No I/O."""

from typing import NamedTuple

from acp_server.jsonrpc.codec import decode, encode

# In `driver_state`: the agent's session that an unopened fork copies in full.
FORK_SOURCE = "fork_source"

_PREFIX = b"position "


class Position(NamedTuple):
    session_id: str
    # None if the session has continued since its last cursor.
    cursor_id: str | None


def encode_position(position: Position) -> bytes:
    return _PREFIX + encode(list(position)) + b"\n"


def read_last_position(history: bytes) -> Position | None:
    """Ignores the entries of an agent that the session had before its first prompt."""
    line = history.rstrip().rpartition(b"\n")[2]
    return Position(*decode(line.removeprefix(_PREFIX))) if line.startswith(_PREFIX) else None
