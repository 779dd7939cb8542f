"""A client's connection, which translates the core's v1 messages if the client speaks v2."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from acp_server.concurrency import Future
from acp_server.jsonrpc.codec import decode
from acp_server.jsonrpc.connection import JsonRpcConnection, Request, RequestId
from acp_server.jsonrpc.errors import INVALID_REQUEST, RpcError
from acp_server.protocol import child_sessions
from acp_server.protocol.content import (
    TURN_NOTIFICATION,
    Json,
    build_cancelled_permission,
    get_nested,
)
from acp_server.protocol.v2 import tool_calls
from acp_server.protocol.v2.updates import UpdateTranslator

_REQUEST_PERMISSION = "session/request_permission"
_USER_REQUESTS = (_REQUEST_PERMISSION, "elicitation/create")


@dataclass
class SessionView:
    """What the adapter knows about a session that is active on its connection."""

    translator: UpdateTranslator
    # By `promptId`: the id of the prompt's message, once its turn has started.
    message_ids: dict[str, Future[str]] = field(default_factory=dict)

    def offer_cursors(self, capabilities: Json, agent: Json) -> None:
        """A cursor needs an `agent` that can cut its history."""
        self.translator.cursor_capabilities = capabilities if agent["supportsRewind"] else {}

    def record_turn(self, prompt_id: object, message_id: str) -> None:
        if isinstance(prompt_id, str):
            self.message_ids.setdefault(prompt_id, Future()).resolve(message_id)


class VersionedConnection(JsonRpcConnection):
    """Translates when a line is sent, not when it is encoded, so states follow the wire order."""

    # None while the client speaks v1.
    views: dict[str, SessionView] | None = None
    # What the client can do with a cursor.
    cursor_capabilities: Json

    def send_line(self, line: bytes) -> None:
        if self.views is None:
            super().send_line(line)
            return
        for single_line in line.splitlines(keepends=True):
            message = decode(single_line)
            method, params = message.get("method"), message.get("params")
            if method == "session/update":
                self._translate_update(params["update"], params)
            elif method == TURN_NOTIFICATION:
                # A command that the broker serves itself, such as `/diff`, has no turn id.
                message_id = params.get("turnId") or str(uuid.uuid4())
                marker = {**params, "sessionUpdate": method, "messageId": message_id}
                self._translate_update(marker, {"sessionId": params["sessionId"]})
            else:
                if method == "_broker/agent_changed" and (
                    view := self.views.get(params["sessionId"])
                ):
                    view.offer_cursors(self.cursor_capabilities, params["agent"])
                super().send_line(single_line)

    def send_updates(self, envelope: Json, updates: Iterable[Json]) -> None:
        """Sends v2 updates. `envelope` has the other parameters of `session/update`."""
        for update in updates:
            params = {**envelope, "update": update}
            super().send_line(self.encode_notification("session/update", params))

    async def send_request(self, method: str, params: Json) -> Any:
        view = (self.views or {}).get(params.get("sessionId", ""))
        if view is None or method not in _USER_REQUESTS:
            return await super().send_request(method, params)
        envelope = {"sessionId": params["sessionId"]}
        self.send_updates(envelope, view.translator.count_user_request(1))
        try:
            if method != _REQUEST_PERMISSION:
                return await super().send_request(method, params)
            params = tool_calls.convert_permission_request(params)
            response = await super().send_request(method, params)
            is_selected = get_nested(response, "outcome", "outcome") == "selected"
            return response if is_selected else build_cancelled_permission()
        finally:
            updates = list(view.translator.count_user_request(-1))
            if self.views and self.views.get(envelope["sessionId"]) is view:
                self.send_updates(envelope, updates)

    async def _serve_request(self, request_id: RequestId, request: Request) -> None:
        if request_id is None and self.views is not None:
            self._send_error(None, RpcError("Invalid request: id is null.", INVALID_REQUEST))
        else:
            await super()._serve_request(request_id, request)

    def _translate_update(self, update: Json, envelope: Json) -> None:
        if self.views and (view := self.views.get(envelope["sessionId"])):
            if child_id := child_sessions.get_announced_id(update):
                self.views.setdefault(child_id, SessionView(UpdateTranslator({})))
            self.send_updates(envelope, view.translator.convert_update(update))
            if update["sessionUpdate"] == TURN_NOTIFICATION:
                view.record_turn(update.get("promptId"), update["messageId"])
