"""Asks the user what a driver needs to know, such as folder trust, and applies the answer."""

import anyio

from acp_server.agents.interface import ConsentRequest, SessionDriver
from acp_server.protocol.content import get_nested
from acp_server.sessions.binding import ProcessBinding
from acp_server.sessions.commit_gate import CommitGate
from acp_server.sessions.permissions import PermissionRequests
from acp_server.sessions.recorder import SessionRecorder
from acp_server.sessions.turn_events import build_status_update


class ConsentFlow:
    def __init__(
        self,
        driver: SessionDriver,
        binding: ProcessBinding,
        recorder: SessionRecorder,
        gate: CommitGate,
        permissions: PermissionRequests,
    ) -> None:
        self._driver = driver
        self._binding = binding
        self._recorder = recorder
        self._gate = gate
        self._permissions = permissions
        self._open_requests: dict[str, anyio.Event] = {}

    async def resolve(self, request: ConsentRequest) -> None:
        """Returns when `request`, or an open one with its key, has been answered or withdrawn."""
        if is_resolved := self._open_requests.get(request.key):
            await is_resolved.wait()
            return
        is_resolved = self._open_requests[request.key] = anyio.Event()
        tool_call = request.params["toolCall"]
        self._recorder.emit_update({"sessionUpdate": "tool_call", **tool_call, "status": "pending"})
        status, option_id = "failed", None
        try:
            await self._gate.flush()
            option_id = get_nested(
                await self._permissions.ask_clients(request.params), "outcome", "optionId"
            )
            agent = await self._binding.get_agent()
            if await self._driver.apply_consent(agent, request.key, option_id):
                self._binding.is_stale, status = True, "completed"
            self._recorder.set_options(
                self._driver.restrict_options(self._recorder.record.config_options)
            )
            self._recorder.save_record()
        finally:
            update = build_status_update(tool_call["toolCallId"], status)
            if option_id and status == "failed":
                update["_meta"] = {"broker": {"rejected": True}}
            self._recorder.emit_update(update)
            del self._open_requests[request.key]
            is_resolved.set()
