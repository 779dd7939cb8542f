"""Describes a session for `session/list`, for its clients, and for the live list. No I/O."""

from datetime import UTC, datetime

from acp_server.identity import sidecar
from acp_server.protocol.config_options import MODE, MODEL, get_current_value
from acp_server.protocol.content import Json, omit_none
from acp_server.sessions.client import Client
from acp_server.storage.records import SessionRecord


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def build_session_info(record: SessionRecord, agent: Json, live_entry: Json | None) -> Json:
    broker_fields = {
        "agent": agent,
        "createdAt": format_time(record.created_at),
        "origin": record.origin,
        "prompts": record.turn_count,
        "model": get_current_value(record.config_options, MODEL),
        "mode": get_current_value(record.config_options, MODE),
        "usage": record.usage or None,
        "parent": record.parent_id,
        "live": live_entry is not None,
        "identity": live_entry,
    }
    return {
        "sessionId": record.id,
        "cwd": record.cwd,
        "additionalDirectories": record.additional_directories,
        **omit_none(title=record.title),
        "updatedAt": format_time(record.updated_at),
        "_meta": {"broker": broker_fields},
    }


def build_info_update(record: SessionRecord) -> Json:
    updated_at = format_time(record.updated_at)
    return {"sessionUpdate": "session_info_update", "title": record.title, "updatedAt": updated_at}


def build_live_status(
    record: SessionRecord, identity: Json | None, activity: str, clients: list[Client]
) -> Json:
    panes = (sidecar.get_pane(client.context.env) for client in clients)
    return {
        **(identity or {}),
        "agent_session_id": record.agent_session_id,
        "tool": record.agent,
        "state": activity,
        "title": record.title,
        "model": get_current_value(record.config_options, MODEL),
        "clients": [{"name": client.name, "pid": client.context.pid} for client in clients],
        "pane": next(filter(None, panes), None),
    }
