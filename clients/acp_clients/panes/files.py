"""The files through which `pane` commands and a pane's runner communicate."""

from pathlib import Path

from msgspec import Struct, structs

from acp_server.files import write_atomically
from acp_server.identity import liveness
from acp_server.jsonrpc.codec import decode, encode
from acp_server.protocol.content import Json
from acp_server.protocol.validation import convert_json


class Handoff(Struct):
    """The runner's parameters. A private file keeps them out of the process list."""

    cwd: str
    # The fields of `ChatOptions`.
    chat_options: Json
    env: dict[str, str]
    record_file: str


class PaneRecord(Struct):
    """The runner's state. In the file, the fields of `process` are at the top level."""

    session_id: str
    pid: int
    process: Json
    pane_id: str | None = None
    is_open: bool = False
    state: str | None = None
    tmux_socket: str | None = None
    exit_status: int | None = None
    error: str | None = None

    def is_alive(self) -> bool:
        try:
            return liveness.is_alive(self.process)
        except KeyError, TypeError:  # The process fields are missing or malformed.
            return False


def write_handoff(path: Path, handoff: Handoff) -> None:
    write_atomically(path, encode(structs.asdict(handoff)), durable=False)


def consume_handoff(path: Path) -> Handoff:
    """Reads and deletes the file at `path`."""
    data = path.read_bytes()
    path.unlink()
    return convert_json(decode(data), Handoff)


def write_record(path: Path, record: PaneRecord) -> None:
    fields = structs.asdict(record)
    process = fields.pop("process")
    state = {name: value for name, value in fields.items() if value is not None}
    write_atomically(path, encode(process | state), durable=False)


def read_record(path: Path) -> PaneRecord | None:
    """Returns `None` if the file is missing or invalid."""
    try:
        fields = convert_json(decode(path.read_bytes()), dict)
        return convert_json({**fields, "process": fields}, PaneRecord)
    except OSError, ValueError:
        return None
