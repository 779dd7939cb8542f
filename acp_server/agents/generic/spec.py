"""What the broker needs to know to run an ACP agent. No I/O."""

from collections.abc import Mapping
from typing import NamedTuple

from acp_server.protocol.content import Json


class LevelSetup(NamedTuple):
    """What restricts an agent to one level of `exec`."""

    # The value of its option `mode`.
    mode: str
    # Added to `_meta` of the request that opens a session.
    session_meta: Json = {}  # noqa: RUF012


class AgentSpec(NamedTuple):
    name: str
    title: str
    command: tuple[str, ...]
    env: tuple[tuple[str, str], ...] = ()
    # Whether it announces a cursor at the end of a turn, and can fork there.
    rewind: bool = False
    # Whether the next session is opened in advance.
    spare_session: bool = False
    npm_package: str | None = None
    # The level `high` restricts nothing, and so needs no entry.
    levels: Mapping[str, LevelSetup] = {}
