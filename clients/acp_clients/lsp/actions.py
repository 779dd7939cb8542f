"""The code actions, and the prompt for each. No I/O."""

import re

from lsprotocol import types

from acp_clients.lsp.documents import split_lines
from acp_server.protocol.content import Json, build_text_block

_EDIT_INSTRUCTION = "Make the change with your edit tools, then say in one sentence what you did."
_ATTACHMENT_NOTE = "This is the whole file as the editor has it, which may be newer than the disk:"
PROMPTS = {
    "gemini.explain": "Explain {location}. Change no file.",
    "gemini.fix": f"Fix this problem in {{location}}:\n{{detail}}\n{_EDIT_INSTRUCTION}",
    "gemini.document": f"Add documentation comments to {{location}}. {_EDIT_INSTRUCTION}",
    "gemini.tests": (
        f"Write tests for {{location}}, where this project keeps its tests. {_EDIT_INSTRUCTION}"
    ),
    "gemini.comment": (
        f"Do what the comment in {{location}} says, and remove it:\n{{detail}}\n{_EDIT_INSTRUCTION}"
    ),
}
_COMMENT = re.compile(r"(?:#|//|--|;|%|/?\*|<!--|\")\s*gemini:\s*(\S.*)", re.I)
_MAX_TITLE_LENGTH = 60


def build_code_actions(
    uri: str, selection: types.Range, line: str, diagnostics: list[types.Diagnostic]
) -> list[types.CodeAction]:
    """Returns the actions for `selection`. `line` is the text of the cursor's line."""
    first_line = selection.start.line + 1
    last_line = max(selection.end.line + bool(selection.end.character), first_line)

    def build_action(
        name: str, title: str, detail: str = "", kind: types.CodeActionKind | None = None
    ) -> types.CodeAction:
        if len(title) > _MAX_TITLE_LENGTH:
            title = f"{title[:_MAX_TITLE_LENGTH]}…"
        title = f"Gemini: {title}"
        target = {"uri": uri, "first": first_line, "last": last_line, "detail": detail}
        return types.CodeAction(
            title,
            kind or types.CodeActionKind.Refactor,
            command=types.Command(title, f"gemini.{name}", arguments=[target]),
        )

    fixes = [
        build_action(
            "fix",
            f"Fix “{' '.join(message.split())}”",
            f"Line {diagnostic.range.start.line + 1}: {message}",
            types.CodeActionKind.QuickFix,
        )
        for diagnostic in diagnostics
        for message in [getattr(diagnostic.message, "value", diagnostic.message)]
    ]
    comment = (
        [build_action("comment", match[1], match[1])] if (match := _COMMENT.search(line)) else []
    )
    return [
        *comment,
        *fixes,
        build_action("explain", "Explain"),
        build_action("document", "Document"),
        build_action("tests", "Write tests"),
    ]


def build_prompt(command: str, target: Json, path: str, text: str) -> list[Json]:
    first_line, last_line = target["first"], target["last"]
    location = (
        f"lines {first_line}-{last_line}"
        if last_line > first_line
        else f"the code at line {first_line}"
    )
    instruction = PROMPTS[command].format(
        location=f"{location} of {path}", detail=target.get("detail", "")
    )
    excerpt = "".join(split_lines(text)[first_line - 1 : last_line])
    return [
        build_text_block(f"{instruction}\n\n{excerpt}\n{_ATTACHMENT_NOTE}"),
        {"type": "resource", "resource": {"uri": target["uri"], "text": text}},
    ]
