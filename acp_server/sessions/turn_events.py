"""The updates that the broker itself adds to a turn. No I/O."""

import uuid

from acp_server.errors import BrokerError
from acp_server.jsonrpc.errors import to_rpc_error
from acp_server.protocol.content import TURN_NOTIFICATION, USER_CHUNK, Json, get_nested, omit_none
from acp_server.protocol.transcript import ToolCallSet
from acp_server.storage.records import TurnRecord


def build_turn_started(turn: TurnRecord) -> Json:
    fields = omit_none(turnId=turn.id, index=turn.index, promptId=turn.prompt_id)
    return {"sessionUpdate": TURN_NOTIFICATION, "state": "started", **fields}


def build_turn_ended(turn: TurnRecord) -> Json:
    outcome = {"error": turn.error} if turn.error else {"stopReason": turn.stop_reason}
    return {"sessionUpdate": TURN_NOTIFICATION, "state": "ended", "turnId": turn.id, **outcome}


def build_command_ended(outcome: Json | BrokerError) -> Json:
    """Ends the output of one of the broker's slash commands, which is no stored turn."""
    fields = {"error": describe_error(outcome)} if isinstance(outcome, BrokerError) else outcome
    return {"sessionUpdate": TURN_NOTIFICATION, "state": "ended", **fields}


def describe_error(error: BrokerError) -> Json:
    return {"code": to_rpc_error(error).code, "message": error.message}


def build_user_message(prompt: list[Json]) -> list[Json]:
    message_id = str(uuid.uuid4())
    return [
        {"sessionUpdate": USER_CHUNK, "messageId": message_id, "content": block} for block in prompt
    ]


def build_status_update(tool_call_id: str, status: str) -> Json:
    return {"sessionUpdate": "tool_call_update", "toolCallId": tool_call_id, "status": status}


def fail_open_tool_calls(tool_calls: ToolCallSet, *, is_cancelled: bool) -> list[Json]:
    return [
        build_status_update(call["toolCallId"], "failed")
        | ({"_meta": _mark_cancelled(call)} if is_cancelled else {})
        for call in tool_calls.get_open_calls()
    ]


def _mark_cancelled(call: Json) -> Json:
    """An update replaces `_meta.broker` as a whole."""
    return {"broker": {**(get_nested(call, "_meta", "broker") or {}), "cancelled": True}}
