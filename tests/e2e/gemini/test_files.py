"""Creating and reading files through an editor."""

import pytest

from acp_clients.demo.model import build_tool_reply
from tests.support.editor import FILE_CAPABILITIES, RpcErrorResponse
from tests.support.environment import write_file


def build_handler(response):
    async def handle_read(params):
        if "code" in response:
            raise RpcErrorResponse(response)
        return response

    return handle_read


async def run_write_file(environment, session, response):
    """Returns the result of `write_file` when the editor gives `response` to each read."""
    session.editor.handlers["fs/read_text_file"] = build_handler(response)
    environment.model.enqueue_replies(
        build_tool_reply("write_file", file_path="a.txt", content="new")
    )
    await session.prompt("Write")
    return str(environment.get_last_request().get_parts()[-1])


@pytest.mark.parametrize(
    "response",
    [
        {"code": -32002, "message": "Resource not found"},
        {"code": -32603, "message": "Internal error", "data": {"details": "cannot open"}},
        {"content": ""},
    ],
)
async def test_a_file_is_created_however_the_editor_reports_it_missing(environment, response):
    success_text = "Successfully created"
    assert success_text not in await run_write_file(
        environment, await environment.start_bare_session(capabilities=FILE_CAPABILITIES), response
    )
    (environment.project / "a.txt").unlink(missing_ok=True)

    assert success_text in await run_write_file(
        environment, await environment.start_session(capabilities=FILE_CAPABILITIES), response
    )
    assert (environment.project / "a.txt").read_text() == "new"


@pytest.mark.parametrize("message", ["Permission denied", "The buffer does not exist"])
async def test_a_read_error_is_never_treated_as_an_empty_file(environment, message):
    file = write_file(environment.project / "a.txt", "original")
    response = {"code": -32603, "message": message}

    result = await run_write_file(
        environment, await environment.start_session(capabilities=FILE_CAPABILITIES), response
    )

    assert message[:10] in result
    assert file.read_text() == "original"


async def test_a_write_accepts_a_null_result(environment):
    session = await environment.start_session(capabilities=FILE_CAPABILITIES)

    async def handle_write(params):
        write_file(environment.project / "a.txt", params["content"])

    session.editor.handlers["fs/write_text_file"] = handle_write
    assert "Successfully" in await run_write_file(environment, session, {"content": ""})
