"""Serves the broker's `fs/*` requests from the editor's open documents. The broker merges."""

import os
import re

import anyio
from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from acp_server.diff import compute_changes
from acp_server.jsonrpc.errors import RpcError

_APPLY_TIMEOUT_SECONDS = 5
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def split_lines(text: str) -> list[str]:
    """Splits at LSP's line endings, unlike `str.splitlines`, and normalizes them to LF."""
    return [re.sub(r"\r\n?$", "\n", line) for line in _LINE.findall(text)]


class DocumentAccess:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        # By URI, the version of each document that the broker last read.
        self._read_versions: dict[str, int | None] = {}

    def read_text(self, path: str) -> str:
        document = self._get_open_document(path)
        self._read_versions[document.uri] = document.version
        return document.source

    async def write_text(self, path: str, content: str) -> None:
        document = self._get_open_document(path)
        version = self._read_versions.get(document.uri)
        if document.version == version:
            edit = self._build_workspace_edit(document, split_lines(content))
            response = await self._server.workspace_apply_edit_async(
                types.ApplyWorkspaceEditParams(edit, "Gemini")
            )
            with anyio.move_on_after(_APPLY_TIMEOUT_SECONDS):
                while response.applied and document.version == version:
                    await anyio.sleep(0.01)
            if document.version == version:
                raise RpcError("the editor did not apply the edit")
            # Neovim reports `applied` for edits that it dropped, so verify the resulting text.
            if _strip_final_newlines(document.source) == _strip_final_newlines(content):
                return
        raise RpcError("The document has changed since it was read.", data={"isStale": True})

    def _build_workspace_edit(
        self, document: TextDocument, requested: list[str]
    ) -> types.WorkspaceEdit:
        current = split_lines(document.source)
        line_ending = match[0] if (match := re.search(r"\r\n?|\n", document.source)) else "\n"

        def get_position(line: int) -> types.Position:
            if line == len(current) > 0 and not current[-1].endswith("\n"):
                return types.Position(
                    line - 1, document.position_codec.client_num_units(current[-1])
                )
            return types.Position(line, 0)

        edits = [
            types.TextEdit(
                types.Range(get_position(start), get_position(end)),
                "".join(lines).replace("\n", line_ending),
            )
            for start, end, lines in compute_changes(current, requested)
        ]
        workspace = self._server.client_capabilities.workspace
        if not (
            workspace and workspace.workspace_edit and workspace.workspace_edit.document_changes
        ):
            return types.WorkspaceEdit(changes={document.uri: edits})
        identifier = types.OptionalVersionedTextDocumentIdentifier(
            uri=document.uri, version=document.version
        )
        return types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(identifier, edits)])

    def _get_open_document(self, path: str) -> TextDocument:
        real_path = os.path.realpath(path)
        for document in self._server.workspace.text_documents.values():
            if document.uri.startswith("file:") and os.path.realpath(document.path) == real_path:
                return document
        # An editor would apply the edit to a hidden buffer that no command can read.
        raise RpcError(f"{path} is not open.", data={"isNotOpen": True})


def _strip_final_newlines(text: str) -> str:
    """Some editors add a final newline."""
    return "".join(split_lines(text)).rstrip("\n")
