"""Converts Gemini's stream-json and exit status to ACP updates and a response. No I/O."""

import os

from acp_server.agents.gemini.tool_calls import describe_tool_call
from acp_server.agents.gemini.trust import build_unattended_error
from acp_server.jsonrpc.codec import decode
from acp_server.jsonrpc.errors import (
    AUTH_REQUIRED,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    RpcError,
    to_rpc_error,
)
from acp_server.protocol.content import (
    AGENT_CHUNK,
    Json,
    build_notice,
    build_text_chunk,
    build_text_content,
    get_nested,
)

# Gemini's exit codes for failed sign-in, bad input, and settings that forbid the run.
_ERROR_CODE_BY_EXIT_CODE = {41: AUTH_REQUIRED, 42: INVALID_PARAMS, 52: INVALID_PARAMS}
_TURN_LIMIT_EXIT_CODE = 53
_UNTRUSTED_EXIT_CODE = 55
# An HTTP status of 400 or more becomes the exit code, modulo 256.
_MIN_HTTP_EXIT_CODE = 144
_DENIAL_ERROR_TYPES = ("policy_violation", "tool_not_registered", "confirmation_required")


class StreamConverter:
    def __init__(self, cwd: str) -> None:
        self.has_started = False
        self._cwd = cwd
        self._result: Json | None = None
        self._facts: Json = {}
        self._failure: Json = {}

    def convert_line(self, line: bytes) -> list[Json]:
        """Returns the updates for a line. Other text may come before an event on its line."""
        try:
            event = decode(line[line.index(b'{"type":') :])
        except ValueError:
            return []
        match event["type"]:
            case "init":
                self.has_started = True
                option = {"id": "model", "currentValue": event["model"]}
                return [{"sessionUpdate": "config_option_update", "configOptions": [option]}]
            case "message" if event["role"] == "assistant":
                return [build_text_chunk(AGENT_CHUNK, event["content"])]
            case "tool_use":
                return [self._convert_tool_use(event)]
            case "tool_result":
                return [_convert_tool_result(event)]
            case "update":  # From the bridge.
                return [event["value"]]
            case "error":
                return [build_notice("warning", "Gemini reports:", event["message"])]
            case "result":
                self._result = event
            case _:
                self._record_bridge_event(event)
        return []

    def _record_bridge_event(self, event: Json) -> None:
        """See bridge/headless.mjs."""
        match event["type"]:
            case "finished":
                self._facts["finishReason"] = event["value"]["reason"]
            case "invalid_stream":
                self._facts["invalidStream"] = event["value"]["type"]
            case "context_window_will_overflow":
                self._failure["overflow"] = event["value"]
            case "network_error":
                self._failure["networkError"] = event["value"]

    def build_response(self, exit_code: int, stderr: str) -> Json:
        if exit_code == _TURN_LIMIT_EXIT_CODE:
            return {"stopReason": "max_turn_requests"}
        if exit_code == _UNTRUSTED_EXIT_CODE:
            raise to_rpc_error(build_unattended_error(self._cwd))
        if "overflow" in self._failure or (exit_code and self._failure.get("networkError")):
            raise RpcError("The request failed.", data={"gemini": self._failure})
        if exit_code or self._result is None:
            message = get_nested(self._result, "error", "message") or stderr.strip()[-2000:]
            if exit_code >= _MIN_HTTP_EXIT_CODE:
                raise RpcError(message, data={"gemini": {"httpStatus": exit_code + 256}})
            code = _ERROR_CODE_BY_EXIT_CODE.get(exit_code, INTERNAL_ERROR)
            data = None if self._result else {"exitStatus": exit_code}
            raise RpcError(f"Gemini CLI exited with status {exit_code}. {message}", code, data)
        stats = self._result.get("stats") or {}
        kinds = ("input", "output", "total")
        usage = {f"{kind}Tokens": stats.get(f"{kind}_tokens", 0) for kind in kinds}
        return {"stopReason": "end_turn", "usage": usage, "_meta": {"gemini": self._facts}}

    def _convert_tool_use(self, event: Json) -> Json:
        args = event.get("parameters") or {}
        call = describe_tool_call(event["tool_id"], event["tool_name"], args)
        if isinstance(path := args.get("file_path"), str):
            call["locations"] = [{"path": os.path.abspath(os.path.join(self._cwd, path))}]
        return {**call, "status": "in_progress"}


def _convert_tool_result(event: Json) -> Json:
    output = event.get("output") or get_nested(event, "error", "message")
    update: Json = {
        "sessionUpdate": "tool_call_update",
        "toolCallId": event["tool_id"],
        "status": "completed" if event["status"] == "success" else "failed",
        "content": [build_text_content(output)] if output else [],
    }
    is_denied = get_nested(event, "error", "type") in _DENIAL_ERROR_TYPES
    if is_denied or "requires user confirmation" in (output or ""):
        update["_meta"] = {"broker": {"denied": True}}
    return update
