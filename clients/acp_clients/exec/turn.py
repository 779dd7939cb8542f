"""Runs one turn in an open session, without user interaction."""

from collections import Counter
from contextlib import suppress
from typing import Any

from acp_clients.exec.events import EventEmitter
from acp_clients.exec.exit_status import INCOMPLETE, INVALID_OUTPUT, RunStopped
from acp_clients.sdk.client import Client
from acp_clients.sdk.content import describe_stop_reason
from acp_clients.sdk.session import PromptTracker, Session
from acp_server.jsonrpc.errors import INVALID_PARAMS, RpcError
from acp_server.protocol.content import AGENT_CHUNK, THOUGHT_CHUNK, Json, select_permission_option
lazy from acp_clients.exec.output_schema import OutputSchema

LEVELS = ("low", "medium", "high")
# Updates that show that Gemini has started. The broker sends others before that.
_STARTED_KINDS = ("config_option_update", AGENT_CHUNK, THOUGHT_CHUNK, "tool_call")


class TurnRunner:
    def __init__(
        self, client: Client, session: Session[Any], level: str, events: EventEmitter
    ) -> None:
        self._client = client
        self._session = session
        self._level = level
        self._events = events
        self._tracker = PromptTracker()
        self._usage = Counter[str]()
        self._model_id = session.initial_model_id
        # Updates that wait for `run_start`. None once that has been emitted.
        self._pending_updates: list[Json] | None = []

    def run(
        self,
        blocks: list[Json],
        model: str | None,
        schema: OutputSchema | None,
        *,
        is_new_session: bool,
        is_headless: bool,
        is_ephemeral: bool,
    ) -> None:
        """Deletes the session if `is_ephemeral`, or if it is new and the turn is bad usage."""
        client, session = self._client, self._session
        end_session = session.delete if is_ephemeral else session.close
        try:
            if model:
                session.set_model(model)
                self._model_id = model
            # Headless Gemini reports the model that its settings select only once it has started.
            if model or not is_headless:
                self._emit_run_start()
            client.on_update, client.on_permission = self._handle_update, self._decide_permission
            try:
                stop_error = (
                    self._request_structured_output(blocks, schema)
                    if schema
                    else self._send_prompt(blocks)
                )
            finally:
                self._emit_run_start()
        except RpcError as error:
            if is_new_session and error.code == INVALID_PARAMS:
                end_session = session.delete
            raise
        finally:
            client.on_update = client.on_permission = lambda message: None
            with suppress(RpcError):
                end_session()
        self._events.finish_turn(self._usage)
        if stop_error:
            raise stop_error

    def _send_prompt(self, blocks: list[Json]) -> RunStopped | None:
        """Runs a turn. Returns an error if it is incomplete."""
        result = self._session.send_prompt(blocks, self._tracker.prompt_id)
        usage = result.get("usage") or {}
        self._usage.update({name: count for name, count in usage.items() if isinstance(count, int)})
        if result["stopReason"] != "end_turn":
            return RunStopped(INCOMPLETE, describe_stop_reason(result))
        return None

    def _request_structured_output(
        self, blocks: list[Json], schema: OutputSchema
    ) -> RunStopped | None:
        """Runs a turn, and a second one if the reply does not match `schema`."""
        self._events.is_reply_withheld = True
        violation = None
        for prompt in (blocks, []):
            self._events.last_message = ""
            if stop_error := self._send_prompt([*prompt, schema.build_instruction(violation)]):
                return stop_error
            try:
                value = schema.parse_reply(self._events.last_message)
            except ValueError as error:
                violation = str(error)
            else:
                self._events.emit_structured_output(value)
                return None
        return RunStopped(INVALID_OUTPUT, f"The reply does not match --output-schema: {violation}.")

    def _emit_run_start(self) -> None:
        """Emits `run_start` and the updates that waited for it, on the first call only."""
        updates, self._pending_updates = self._pending_updates, None
        if updates is None:
            return
        self._events.emit(
            "run_start",
            sessionId=self._session.id,
            cwd=self._session.info["cwd"],
            provider=self._session.info["_meta"]["broker"]["agent"]["name"],
            model=self._model_id,
            apiModel=self._model_id,
        )
        for update in updates:
            self._events.handle_update(update)

    def _handle_update(self, update: Json) -> None:
        if not self._tracker.track_update(update):
            return
        if self._pending_updates is not None and update["sessionUpdate"] not in _STARTED_KINDS:
            self._pending_updates.append(update)
            return
        for option in update.get("configOptions", []):
            if option["id"] == "model":
                self._model_id = option["currentValue"]
        self._emit_run_start()
        self._events.handle_update(update)

    def _decide_permission(self, request: Json) -> Json | None:
        """Allows only at level `high`: what a lower level allows needs no permission."""
        if not self._tracker.is_running:
            return None
        allowed = self._level == "high"
        rule = f"--auto {self._level}"
        reason = f"{rule} {'allows it' if allowed else 'does not allow it'}"
        self._events.emit_permission(request["toolCall"], allowed=allowed, reason=reason, rule=rule)
        return select_permission_option(request, "allow_once" if allowed else "reject_once")
