"""v2's `session/prompt`, which is answered when the turn starts, not when it ends."""

import uuid
from typing import Annotated

import anyio
from msgspec import Meta

from acp_server.concurrency import Future, start_supervised
from acp_server.errors import RequestCancelledError, to_broker_error
from acp_server.protocol.content import Json, get_nested
from acp_server.server.params import PromptParams, SessionParams, parse_params
from acp_server.server.v2.call import V2Call


class _KeyParams(SessionParams):
    idempotency_key: Annotated[str, Meta(min_length=1, max_length=255)] | None = None


async def submit_prompt(call: V2Call) -> Json:
    """The idempotency key is the turn's `promptId`, and so is stored with the turn."""
    params = parse_params(call.request.params, _KeyParams)
    parse_params(call.request.params, PromptParams)
    call.broker.manager.get_attachment(call.client, params.session_id)
    view = call.views[params.session_id]
    prompt_id = params.idempotency_key or str(uuid.uuid4())
    if earlier := view.message_ids.get(prompt_id):
        return {"messageId": await earlier.get_result()}
    message_id = view.message_ids[prompt_id] = Future[str]()
    scope = anyio.CancelScope()

    async def run_prompt() -> None:
        failure: Exception = RequestCancelledError("The prompt was cancelled before it started.")
        try:
            with scope:
                await call.dispatch_v1("session/prompt", _build_params(call, prompt_id))
        except Exception as error:
            failure = error
        if not message_id.is_done:
            del view.message_ids[prompt_id]
            message_id.fail(to_broker_error(failure))

    start_supervised(call.broker.services.tasks, run_prompt)
    # Only a prompt that waits for another turn can be withdrawn. Any other is being inserted.
    try:
        with anyio.CancelScope(shield=not view.translator.is_running):
            await message_id.wait()
    finally:
        if not message_id.is_done:
            scope.cancel()
    return {"messageId": await message_id.get_result()}


def _build_params(call: V2Call, prompt_id: str) -> Json:
    params = {key: value for key, value in call.request.params.items() if key != "idempotencyKey"}
    extension = {**(get_nested(params, "_meta", "broker") or {}), "promptId": prompt_id}
    return {**params, "_meta": {**(params.get("_meta") or {}), "broker": extension}}
