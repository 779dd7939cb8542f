"""The `turns` table."""

from collections.abc import Iterable
from sqlite3 import Connection

from acp_server.jsonrpc.codec import encode
from acp_server.storage.records import TurnRecord, TurnState
from acp_server.storage.sql import decode_json

type TurnRow = tuple[str, int, str, str, int | None, bytes]

_DETAIL_FIELDS = ("prompt_id", "stop_reason", "error", "usage", "options", "started_at", "ended_at")


def encode_turn(turn: TurnRecord) -> TurnRow:
    details = encode({name: getattr(turn, name) for name in _DETAIL_FIELDS})
    return turn.session_id, turn.index, turn.id, str(turn.state), turn.history_position, details


def upsert_turns(connection: Connection, rows: Iterable[TurnRow]) -> None:
    connection.executemany("INSERT OR REPLACE INTO turns VALUES (?, ?, ?, ?, ?, ?)", rows)


def select_turns(
    connection: Connection, session_id: str, start_index: int, limit: int = -1
) -> list[TurnRecord]:
    rows = connection.execute(
        "SELECT id, turn_index, state, history_position, details FROM turns"
        " WHERE session_id = ? AND turn_index >= ? ORDER BY turn_index LIMIT ?",
        (session_id, start_index, limit),
    )
    return [
        TurnRecord(
            turn_id,
            session_id,
            index,
            TurnState(state),
            history_position=history_position,
            **decode_json(details),
        )
        for turn_id, index, state, history_position, details in rows
    ]
