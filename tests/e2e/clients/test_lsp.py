"""The language server, under three editors' capabilities and in real Neovim."""

import asyncio
import re
from pathlib import Path

import pytest
from lsprotocol import types
from pygls import uris
from pytest_lsp import ClientServerConfig, client_capabilities

from acp_clients.demo.model import build_text_reply, build_tool_reply
from tests.support.environment import kill_process, wait_until, write_file
from tests.support.programs import BROKER, NATIVE_BIN

TEXT = "one\x0c\r\n# gemini: shout it\r\nthree 😀é"
CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Buffer:
    """The editor's one open document, which is never saved."""

    def __init__(self, client, path, encoding):
        self.client, self.uri, self.text, self.version = client, path.as_uri(), TEXT, 1
        self.choice, self.choice_requests, self.versions = "Allow", [], []
        self.codec, self.unit = CODECS[encoding]

        @client.feature(types.WINDOW_SHOW_MESSAGE_REQUEST)
        def choose_action(params):
            self.choice_requests.append(params)
            return self.choice and types.MessageActionItem(self.choice)

        @client.feature(types.WORKSPACE_APPLY_EDIT)
        def apply_edit(params):
            if client.capabilities.workspace.workspace_edit.document_changes:
                [change] = params.edit.document_changes
                self.versions.append((change.text_document.version, self.version))
                edits = change.edits
            else:
                edits = params.edit.changes[self.uri]
            text = self.text
            for edit in reversed(edits):
                text = (
                    text[: self.get_offset(edit.range.start)]
                    + edit.new_text
                    + text[self.get_offset(edit.range.end) :]
                )
            self.set_text(text)
            return types.ApplyWorkspaceEditResult(True)

    def get_offset(self, position):
        lines = re.split(r"(?<=\n)", self.text)
        line_bytes = lines[position.line].encode(self.codec)
        assert position.character * self.unit <= len(line_bytes)
        return len(
            "".join(lines[: position.line])
            + line_bytes[: position.character * self.unit].decode(self.codec)
        )

    def set_text(self, text):
        self.text, self.version = text, self.version + 1
        document = types.VersionedTextDocumentIdentifier(version=self.version, uri=self.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    async def get_actions(self, line=0, diagnostics=()):
        selection = types.Range(types.Position(line, 0), types.Position(line, 0))
        context = types.CodeActionContext(
            [types.Diagnostic(selection, message) for message in diagnostics]
        )
        params = types.CodeActionParams(types.TextDocumentIdentifier(self.uri), selection, context)
        return {
            action.title: action.command
            for action in await self.client.text_document_code_action_async(params)
        }

    async def execute_command(self, command, arguments=None):
        await self.client.workspace_execute_command_async(
            types.ExecuteCommandParams(command, arguments)
        )

    async def run_action(self, title, **position):
        command = (await self.get_actions(**position))[f"Gemini: {title}"]
        await self.execute_command(command.command, command.arguments)

    def wait_for_output(self, text):
        def get_displayed_text():
            files = [
                Path(uris.to_fs_path(document.uri)).read_text()
                for document in self.client.shown_documents
            ]
            return "".join([*files, *(message.message for message in self.client.messages)])

        return wait_until(lambda: text in get_displayed_text())


@pytest.fixture(params=["visual-studio-code", "neovim", "emacs"])
async def buffer(environment, request):
    path = write_file(environment.project / "a.txt", "saved\n")
    client = await ClientServerConfig([BROKER, "lsp"], server_env=environment.env).start()
    # lsprotocol deserializes a code action that has a command as a `Command`.
    client.protocol._converter.register_structure_hook(
        types.Command | types.CodeAction,
        lambda value, _: client.protocol._converter.structure(value, types.CodeAction),
    )
    params = types.InitializeParams(
        client_capabilities(request.param), root_uri=environment.project.as_uri()
    )
    result = await client.initialize_session(params)
    client.text_document_did_open(
        types.DidOpenTextDocumentParams(types.TextDocumentItem(path.as_uri(), "text", 1, TEXT))
    )
    yield Buffer(client, path, result.capabilities.position_encoding)
    await client.shutdown_session()
    await client.stop()


async def test_listing_actions_starts_no_broker_and_reply_is_shown(environment, buffer):
    titles = ["shout it", "Fix “Bad name”", "Explain", "Document", "Write tests"]
    assert list(await buffer.get_actions(1, ["Bad name"])) == [
        f"Gemini: {title}" for title in titles
    ]
    assert not environment.data_directory.exists()

    await buffer.run_action("Fix “Bad name”", line=2, diagnostics=["Bad name"])

    await buffer.wait_for_output("Scripted reply.")
    assert "Line 3: Bad name" in environment.get_last_request().get_text()
    assert TEXT in environment.get_last_request().get_text()
    assert bool(buffer.client.shown_documents) == bool(
        buffer.client.capabilities.window.show_document
    )


@pytest.mark.parametrize(
    ("user_text", "expected_text"),
    [(TEXT.replace("one", "mine"), "mine\x0c\r\nTHREE 😀\r\n"), (TEXT + "!", TEXT + "!")],
    ids=["elsewhere", "same line"],
)
async def test_edit_preserves_concurrent_user_changes(
    environment, buffer, user_text, expected_text
):
    release = environment.queue_paused_reply(
        "",
        final_chunks=build_tool_reply(
            "write_file", file_path="a.txt", content="one\x0c\nTHREE 😀\n"
        ),
    )
    await buffer.run_action("shout it", line=1)
    buffer.set_text(user_text)
    release()

    await buffer.wait_for_output("Scripted reply.")

    assert buffer.text == expected_text
    assert all(sent == current for sent, current in buffer.versions)
    assert (environment.project / "a.txt").read_text() == "saved\n"


async def test_dismissed_permission_request_is_rejected(environment, buffer):
    buffer.choice = None
    environment.model.enqueue_replies(build_tool_reply("run_shell_command", command="touch ran"))
    await buffer.run_action("Write tests")
    await buffer.wait_for_output("Scripted reply.")
    assert "touch ran" in buffer.choice_requests[0].message
    assert not (environment.project / "ran").exists()


async def test_cancel_model_reconnection_and_a_new_session(environment, buffer):
    buffer.choice = environment.run_cli_json("models")[-1]["id"]
    await buffer.execute_command("gemini.chooseModel")
    await wait_until(
        lambda: [
            entry for entry in environment.run_cli_json("ps") if entry["model"] == buffer.choice
        ]
    )
    environment.queue_paused_reply("Half")
    await buffer.run_action("Document")
    await wait_until(lambda: environment.model.requests)
    if tokens := list(buffer.client.progress_reports):
        buffer.client.window_work_done_progress_cancel(
            types.WorkDoneProgressCancelParams(tokens[0])
        )
    else:
        await buffer.run_action("Cancel")
    await wait_until(lambda: environment.run_cli_json("ps")[0]["state"] == "idle")

    await kill_process(environment.get_daemon_status()["pid"])
    await buffer.get_actions()
    environment.model.enqueue_replies(
        build_text_reply("Second answer"), build_text_reply("Third answer")
    )
    await buffer.run_action("Explain")
    await buffer.wait_for_output("Second answer")
    assert "documentation comments" in environment.get_last_request().get_text()

    await buffer.execute_command("gemini.newSession")
    await buffer.run_action("Explain")
    await buffer.wait_for_output("Third answer")
    assert "documentation comments" not in environment.get_last_request().get_text()
    assert environment.get_last_request().model == buffer.choice


NEOVIM_SCRIPT = """
vim.lsp.start({ name = "gemini", cmd = { vim.env.BROKER, "lsp" }, root_dir = vim.fn.getcwd() })
vim.wait(30000, function() return #vim.lsp.get_clients() > 0 end)
vim.ui.select = function(items, _, choose) choose(items[1], 1) end
vim.fn.inputlist = function() return 1 end
vim.api.nvim_buf_set_lines(0, 0, 0, false, { "# gemini: shout é😀" })
vim.api.nvim_win_set_cursor(0, { 1, 0 })
vim.lsp.buf.code_action()
vim.wait(60000, function() return vim.fn.getline(2) == "LOUD é😀" end)
vim.cmd("wq")
"""


@pytest.mark.native
async def test_real_neovim_applies_an_edit(environment):
    file = write_file(environment.project / "a.txt", "quiet é😀\n")
    environment.model.enqueue_replies(
        build_tool_reply(
            "replace", file_path="a.txt", old_string="quiet", new_string="LOUD", instruction="Shout"
        )
    )
    script = write_file(environment.root / "script.lua", NEOVIM_SCRIPT)

    command = (NATIVE_BIN / "nvim", "--headless", "--clean", file, "-S", script)
    await asyncio.to_thread(environment.run, *command, env={"BROKER": BROKER})

    assert file.read_text() == "# gemini: shout é😀\nLOUD é😀\n"
