"""Closing a session releases its resources in Gemini's process."""

import psutil

from tests.support.environment import wait_until
from tests.support.programs import MCP_SERVER


async def test_closing_during_a_load_releases_the_chat_file_and_mcp_servers(environment):
    editor = await environment.start_editor()
    session = await editor.new_session()
    await session.prompt("Hi")
    await session.request("close")
    gemini = psutil.Process(session.pid)

    def list_mcp_servers():
        return [child for child in gemini.children() if str(MCP_SERVER) in child.cmdline()]

    # The broker responds before Gemini has loaded the session.
    await editor.open_session(session.id, mcpServers=[environment.describe_mcp_server()])
    await wait_until(list_mcp_servers)
    await session.request("close")

    await wait_until(lambda: not list_mcp_servers(), timeout=20)
    assert [file.path for file in gemini.open_files() if "/chats/" in file.path] == []
