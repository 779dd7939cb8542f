"""Delays the restart of an agent that keeps crashing. No I/O."""

import math
from typing import NamedTuple

from acp_server.errors import AgentProcessError
from acp_server.processes.spawn import LaunchSpec
from acp_server.protocol.content import Json

_CRASHES_BEFORE_BACKOFF = 3
_MAX_BACKOFF_SECONDS = 60
_RECORD_LIFETIME_SECONDS = 600
# A request waits for a delay up to this long, and fails at a longer one.
_MAX_SILENT_DELAY_SECONDS = 1


class _CrashRecord(NamedTuple):
    consecutive_count: int
    time: float
    # Not the error itself, whose traceback references the sessions that it has failed.
    message: str
    data: Json


class RestartPolicy:
    def __init__(self) -> None:
        self._records: dict[str, _CrashRecord] = {}

    def has_crashed(self, key: str) -> bool:
        return key in self._records

    def clear_crashes(self, key: str) -> None:
        self._records.pop(key, None)

    def record_crash(self, key: str, error: AgentProcessError, now: float) -> None:
        self._records = {
            other_key: record
            for other_key, record in self._records.items()
            if now - record.time < _RECORD_LIFETIME_SECONDS
        }
        count = self._records[key].consecutive_count + 1 if key in self._records else 1
        self._records[key] = _CrashRecord(count, now, error.message, error.data)

    def get_start_delay(self, launch: LaunchSpec, now: float) -> float:
        """Returns the seconds to wait before a start. Raises if that is too long to wait for."""
        record = self._records.get(launch.key)
        if record is None or record.consecutive_count < _CRASHES_BEFORE_BACKOFF:
            return 0
        exponent = record.consecutive_count - _CRASHES_BEFORE_BACKOFF
        delay = record.time + min(1 << exponent, _MAX_BACKOFF_SECONDS) - now
        if delay > _MAX_SILENT_DELAY_SECONDS:
            raise AgentProcessError(
                f"{launch.name} has failed {record.consecutive_count} times in a row; try again "
                f"in {math.ceil(delay)} s. The last time: {record.message}",
                {**record.data, "retryAfterSeconds": math.ceil(delay)},
            )
        return max(delay, 0)
