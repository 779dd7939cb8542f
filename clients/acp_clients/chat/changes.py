"""The chat's requests about file changes and rewinds."""

import os
from contextlib import suppress

from acp_clients.sdk.async_client import AsyncClient
from acp_server.jsonrpc.errors import INVALID_PARAMS, RpcError
from acp_server.protocol.content import Json, get_prompt_text, omit_none

_MAX_SUMMARY_FILES = 10
_MAX_REWIND_CHOICES = 10
_MAX_PROMPT_LENGTH = 70


async def summarize_changes(client: AsyncClient, session_id: str, turn_id: str) -> str | None:
    with suppress(RpcError):  # The summary is optional, and `/diff` reports the error.
        params = {"sessionId": session_id, "turnId": turn_id}
        if files := (await client.request("_broker/changes", params))["files"]:
            summary = ", ".join(
                f"{os.path.relpath(file['path'])} +{file['additions']} -{file['deletions']}"
                for file in files[:_MAX_SUMMARY_FILES]
            )
            return f"Changed files ({len(files)}): {summary}\n"
    return None


async def build_rewind_form(client: AsyncClient, session_id: str) -> Json:
    """Returns a form whose optional field `turnCount` offers the latest prompts."""
    choices: list[Json] = []
    params = {"sessionId": session_id, "scope": "conversation", "dryRun": True}
    for turn_count in range(1, _MAX_REWIND_CHOICES + 1):
        try:
            preview = await client.request("_broker/rewind", {**params, "turnCount": turn_count})
        except RpcError as error:
            if choices and error.code == INVALID_PARAMS:  # There is no earlier turn.
                break
            raise
        text = " ".join(get_prompt_text(preview["prompt"]).split())[:_MAX_PROMPT_LENGTH]
        choices.append(omit_none(const=turn_count, title=text or None))
    field = {"type": "integer", "title": "Enter a number, or nothing to cancel.", "oneOf": choices}
    schema = {"properties": {"turnCount": field}}
    return {"message": "Rewind to before which prompt?", "requestedSchema": schema}
