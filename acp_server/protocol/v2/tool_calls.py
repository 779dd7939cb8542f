"""Converts v1 tool calls, with their diffs, terminal output and permission requests, to v2."""

import base64
from collections.abc import Iterator

from acp_server.diff import format_hunks
from acp_server.protocol.content import Json, get_nested, omit_none

# The diff is computed on the event loop. Above this, a client gets the paths without a patch.
MAX_PATCH_INPUT_LINES = 40_000
_TERMINAL_KEYS = ("terminal_info", "terminal_output", "terminal_exit")


def convert_update(update: Json) -> Iterator[Json]:
    """Yields the updates of the call's terminal, and then that of the call."""
    meta = update.get("_meta") or {}
    if info := meta.get("terminal_info"):
        command = get_nested(update, "rawInput", "command")
        yield _build_terminal_update(info, command=command, cwd=info.get("cwd"))
    if output := meta.get("terminal_output"):
        yield {
            "sessionUpdate": "terminal_output_chunk",
            "terminalId": output["terminal_id"],
            "data": base64.b64encode(output["data"].encode(errors="replace")).decode(),
        }
    if result := meta.get("terminal_exit"):
        status = omit_none(exitCode=result.get("exit_code"), signal=result.get("signal"))
        yield _build_terminal_update(result, exitStatus=status)
    yield {**_convert_fields(update), "sessionUpdate": "tool_call_update"}


def convert_permission_request(params: Json) -> Json:
    converted = dict(params)
    call = _convert_fields(converted.pop("toolCall"))
    subject = {"type": "tool_call", "toolCall": call}
    return {**converted, "title": call.get("title") or "Allow this tool call?", "subject": subject}


def _build_terminal_update(terminal: Json, **fields: object) -> Json:
    return omit_none(sessionUpdate="terminal_update", terminalId=terminal["terminal_id"], **fields)


def _convert_fields(call: Json) -> Json:
    """Omits nulls: in v1 a null leaves a field unchanged, and in v2 it clears the field."""
    meta = dict(call.get("_meta") or {})
    for key in _TERMINAL_KEYS:
        meta.pop(key, None)
    fields = omit_none(**{**call, "_meta": meta or None})
    if fields.get("status") in ("completed", "failed"):
        if get_nested(meta, "broker", "cancelled"):
            fields["status"] = "cancelled"
        if "terminal_exit" in (call.get("_meta") or {}):
            fields["capabilities"] = {}
    elif get_nested(meta, "broker", "canCancel"):
        fields["capabilities"] = {"cancel": {}}
    if "content" in fields:
        fields["content"] = [
            _convert_diff(item) if item.get("type") == "diff" else item for item in call["content"]
        ]
    return fields


def _convert_diff(diff: Json) -> Json:
    path, old_text = diff["path"], diff.get("oldText")
    change = {"operation": "add" if old_text is None else "modify", "path": path}
    text = _build_patch(path, old_text, diff["newText"])
    return omit_none(
        type="diff",
        changes=[{**change, "fileType": "text"}],
        patch={"format": "git_patch", "text": text} if text else None,
        _meta=diff.get("_meta"),
    )


def _build_patch(path: str, old_text: str | None, new_text: str) -> str | None:
    line_count = (old_text or "").count("\n") + new_text.count("\n")
    # `git` would quote such a path.
    if line_count > MAX_PATCH_INPUT_LINES or not path.isprintable() or '"' in path or "\\" in path:
        return None
    hunks = format_hunks(old_text or "", new_text)
    source = "new file mode 100644\n--- /dev/null" if old_text is None else f"--- {path}"
    return f"diff --git {path} {path}\n{source}\n+++ {path}\n{hunks}" if hunks else None
