"""The list that `ps` and `_broker/live` show: brokered sessions, and other programs' own."""

import time
from collections.abc import Mapping

from acp_server.identity import liveness, other_agents, scan
from acp_server.identity.sidecar import Record
from acp_server.storage.session_locks import SessionLock

# A sidecar that another program rewrites in place changes no directory, so every scan expires.
_SCAN_LIFETIME_SECONDS = 60
# A session's directory is created a moment before its sidecar.
_RECENT_CHANGE_NANOSECONDS = 100_000_000
# No single directory changes when Copilot resumes a session, so its scan is only rate-limited.
_COPILOT_SCAN_LIFETIME_SECONDS = 2


class LiveSessionReader:
    """Cheap to call repeatedly: it reads the sidecars again only after a directory has changed."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._directory_times: list[int] = []
        self._sidecars: list[Record] = []
        self._expires_at = 0.0
        self._copilot_sessions: list[Record] = []
        self._copilot_expires_at = 0.0

    def list_entries(self, locks: list[SessionLock], rescan: bool = False) -> list[Record]:
        """Returns the sessions in `locks` and those with a live record, oldest first."""
        self._refresh_sidecars(rescan)
        brokered, pid_by_agent_session = [], {}
        for lock in locks:
            if lock.status.get("pid") and liveness.is_alive(lock.owner):
                entry = {**lock.status, "broker_pid": lock.owner["pid"]}
                pid_by_agent_session[entry.pop("agent_session_id", lock.session_id)] = entry["pid"]
                brokered.append(entry)
        # A brokered agent may write a sidecar of its own, from an inner process.
        others: list[Record] = [
            {**record, "clients": [], "broker_pid": None}
            for record in (*self._sidecars, *self._list_other_sessions(rescan))
            if liveness.is_alive(record)
            and (record["tool"] == "gemini" or not liveness.is_broker_child(record["pid"]))
            and not _is_descendant(record["pid"], pid_by_agent_session.get(record["session_id"]))
        ]
        return sorted(brokered + others, key=lambda entry: entry["started_at"])

    def _list_other_sessions(self, rescan: bool) -> list[Record]:
        if rescan or self._copilot_expires_at < time.monotonic():
            self._copilot_sessions = list(other_agents.list_copilot_sessions(self._env))
            self._copilot_expires_at = time.monotonic() + _COPILOT_SCAN_LIFETIME_SECONDS
        return [
            *other_agents.list_claude_sessions(self._env),
            *other_agents.list_codex_sessions(self._env),
            *self._copilot_sessions,
        ]

    def _refresh_sidecars(self, rescan: bool) -> None:
        times = scan.get_directory_mtimes(self._env)
        if rescan or times != self._directory_times or self._expires_at < time.monotonic():
            is_stable = abs(time.time_ns() - max(times, default=0)) > _RECENT_CHANGE_NANOSECONDS
            self._sidecars = scan.list_live_sidecars(self._env)
            self._directory_times = times
            self._expires_at = time.monotonic() + _SCAN_LIFETIME_SECONDS if is_stable else 0


def belongs_to(entry: Record, pid: int) -> bool:
    """Returns whether `pid` is the session's process, a client, or an ancestor of either."""
    pids = [entry["pid"], *(client["pid"] for client in entry["clients"])]
    return any(_is_descendant(own_pid, pid) for own_pid in pids)


def _is_descendant(pid: int, ancestor: int | None) -> bool:
    """A process counts as its own descendant."""
    return ancestor is not None and (pid == ancestor or ancestor in liveness.list_ancestors(pid))
