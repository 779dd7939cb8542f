"""The three output formats. Each is a view of the same events."""

import os
import sys
import time
from collections.abc import Callable

from acp_clients.display import sanitize_text
from acp_server.jsonrpc.codec import encode_line
from acp_server.protocol.content import Json

SCHEMA_VERSION = 2


class StreamJsonWriter:
    def __init__(self) -> None:
        self._run_id = f"run_{time.strftime('%Y%m%d%H%M%S', time.gmtime())}_{os.urandom(3).hex()}"

    def __call__(self, event: Json) -> None:
        _write_stdout(
            encode_line({"schemaVersion": SCHEMA_VERSION, "runId": self._run_id, **event})
        )


class JsonWriter:
    def __init__(self) -> None:
        self._reply: list[str] = []
        self._result: Json = {
            "sessionId": None,
            "reply": "",
            "usage": None,
            "toolCalls": [],
            "denied": [],
            "warnings": [],
        }

    def __call__(self, event: Json) -> None:
        kind, fields = event["type"], {key: value for key, value in event.items() if key != "type"}
        if kind == "text":
            self._reply.append(event["delta"])
        elif kind in ("usage", "error"):
            self._result[kind] = fields
        elif kind == "warning":
            self._result["warnings"].append(event["message"])
        elif event.get("action") == "deny":
            self._result["denied"].append(_select_fields(event, "name", "target", "rule", "reason"))
        elif kind == "tool_result":
            self._result["toolCalls"].append(
                _select_fields(event, "name", "target", "rule", "status", "exitCode")
            )
        elif kind in ("run_start", "tools", "structured_output", "run_end"):
            self._result |= fields
        if kind == "run_end":
            _write_stdout(encode_line(self._result | {"reply": "".join(self._reply)}))


class TextWriter:
    def __init__(self) -> None:
        self._is_mid_line = False
        self._is_terminal = sys.stdout.isatty()

    def __call__(self, event: Json) -> None:
        kind = event["type"]
        if kind == "text":
            self._write_reply(
                sanitize_text(event["delta"]) if self._is_terminal else event["delta"]
            )
        elif kind == "tools":
            self._write_reply("\n".join(event["tools"]))
        elif kind == "run_end":
            self._end_line()
        elif kind in ("warning", "error"):
            self._write_diagnostic(f"{kind.capitalize()}: {event['message']}")
        elif event.get("action") == "deny":
            self._write_diagnostic(
                f"Denied {_describe_call(event)} [{event['rule']}]: {event['reason']}"
            )
        elif kind == "tool_call" and sys.stderr.isatty():
            self._write_diagnostic(f"• {_describe_call(event)}")
        elif kind == "tool_result" and sys.stderr.isatty():
            status = f"exit code {event['exitCode']}" if "exitCode" in event else event["status"]
            self._write_diagnostic(f"  {status} [{event.get('rule', 'no rule')}]")

    def _write_reply(self, text: str) -> None:
        self._is_mid_line = not text.endswith("\n")
        _write_stdout(text.encode(errors="replace"))

    def _end_line(self) -> None:
        if self._is_mid_line:
            self._write_reply("\n")

    def _write_diagnostic(self, text: str) -> None:
        if self._is_terminal:
            self._end_line()
        print(sanitize_text(text), file=sys.stderr)


FORMATS: dict[str, Callable[[], Callable[[Json], None]]] = {
    "text": TextWriter,
    "json": JsonWriter,
    "stream-json": StreamJsonWriter,
}


def _select_fields(event: Json, *names: str) -> Json:
    return {name: event[name] for name in names if name in event}


def _describe_call(event: Json) -> str:
    return f"{event['name']}({event['target']})" if "target" in event else str(event["name"])


def _write_stdout(data: bytes) -> None:
    """Writes unbuffered, so that a closed pipe does not cause another error at exit."""
    remaining = memoryview(data)
    while remaining:
        remaining = remaining[os.write(1, remaining) :]
