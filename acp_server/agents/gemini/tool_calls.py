"""Describes a tool call from a chat file or from `gemini -p` as an ACP update. No I/O."""

from acp_server.protocol.content import Json

_KIND_BY_TOOL = {
    "read_file": "read",
    "read_many_files": "read",
    "write_file": "edit",
    "replace": "edit",
    "run_shell_command": "execute",
    "list_directory": "search",
    "glob": "search",
    "grep_search": "search",
    "google_web_search": "fetch",
    "web_fetch": "fetch",
}
_SUBJECT_ARGUMENTS = ("command", "file_path", "pattern", "query")


def describe_tool_call(
    call_id: str, name: str, args: Json, display_name: str | None = None
) -> Json:
    subject = next((args[key] for key in _SUBJECT_ARGUMENTS if key in args), "")
    return {
        "sessionUpdate": "tool_call",
        "toolCallId": call_id,
        "name": name,
        "title": f"{display_name or name} {subject}".strip(),
        "kind": _KIND_BY_TOOL.get(name, "other"),
        "rawInput": args,
        "_meta": {"broker": {"tool": name}},
    }
