"""Lists, finds, reads and deletes stored sessions without opening them."""

import os
from collections.abc import Iterator

from acp_clients.sdk.client import Client
from acp_server.jsonrpc.errors import NOT_FOUND, InvalidParamsError, RpcError
from acp_server.protocol.content import Json

_FULL_ID_LENGTH = 36


def list_sessions(
    client: Client,
    cwd: str | None,
    query: str = "",
    *,
    include_empty: bool = False,
    include_exec: bool = True,
    include_worktrees: bool = False,
) -> Iterator[Json]:
    """Yields the matching sessions, newest first, and fetches pages on demand."""
    filters = {
        "query": query,
        "includeEmpty": include_empty,
        "includeExec": include_exec,
        "includeWorktrees": include_worktrees,
    }
    params: Json = {"cwd": cwd, "_meta": {"broker": filters}}
    while True:
        page = client.request("session/list", params)
        yield from page["sessions"]
        if "nextCursor" not in page:
            return
        params["cursor"] = page["nextCursor"]


def find_latest_session(client: Client, origin: str | None = None) -> Json:
    """Returns the current directory's latest session with a turn, of `origin` if one is given."""
    for session in list_sessions(client, os.getcwd()):
        fields = session["_meta"]["broker"]
        if fields["prompts"] and origin in (None, fields["origin"]):
            return session
    description = f"no session of {origin}" if origin else "no session"
    raise RpcError(f"There is {description} in {os.getcwd()} to continue.", NOT_FOUND)


def find_session(client: Client, id_prefix: str | None) -> Json:
    """Returns the one session with `id_prefix`, or without one the current directory's latest."""
    if not id_prefix:
        return find_latest_session(client)
    matches = []
    for session in list_sessions(client, None, include_empty=True):
        if session["sessionId"] == id_prefix:
            return session
        if session["sessionId"].startswith(id_prefix):
            matches.append(session)
    if not matches:
        raise RpcError(
            f"There is no session {id_prefix}. See `gemini-broker sessions list`.", NOT_FOUND
        )
    if len(matches) > 1:
        session_ids = ", ".join(session["sessionId"] for session in matches[:5])
        raise InvalidParamsError(
            f"The ID prefix {id_prefix} is ambiguous. It matches: {session_ids}."
        )
    return matches[0]


def resolve_session_id(client: Client, id_prefix: str | None) -> str:
    """Returns the full ID for `id_prefix`, or for `None` the current directory's latest."""
    if id_prefix == "":
        raise InvalidParamsError("The session ID is empty.")
    if id_prefix and len(id_prefix) >= _FULL_ID_LENGTH:
        return id_prefix
    session_id: str = find_session(client, id_prefix)["sessionId"]
    return session_id


def read_history(client: Client, session_id: str) -> tuple[Json, list[Json]]:
    """Returns the session's info and its updates, including turn markers."""
    updates: list[Json] = []

    def collect_update(method: str, params: Json) -> None:
        if method == "_broker/event":
            updates.append(params["update"])

    previous_callback, client.on_notification = client.on_notification, collect_update
    try:
        return client.request("_broker/history", {"sessionId": session_id}), updates
    finally:
        client.on_notification = previous_callback


def delete_session(client: Client, session_id: str) -> None:
    client.request("session/delete", {"sessionId": session_id})
