"""Credentials, and startup failures that would otherwise hang."""

import asyncio
import json

import pytest

from acp_clients.demo import scratch
from tests.support.editor import expect_error
from tests.support.environment import write_file

NO_KEY = {"GEMINI_API_KEY": None, "GOOGLE_GEMINI_BASE_URL": None}


def select_auth_method(environment, method):
    environment.set_gemini_settings(security={"auth": {"selectedType": method}})


def authenticate(editor, method, **meta):
    return editor.request("authenticate", {"methodId": method, "_meta": meta})


async def get_used_key(environment, editor):
    await (await editor.new_session()).prompt("Hi")
    return environment.get_last_request().headers["x-goog-api-key"]


async def test_authenticate_changes_no_file(environment):
    select_auth_method(environment, "oauth-personal")
    credentials_file, settings = (
        environment.gemini_home / "oauth_creds.json",
        environment.gemini_home / "settings.json",
    )
    write_file(credentials_file, "{}")
    original_settings = settings.read_text()
    editor = await environment.start_editor(cwd=environment.home)

    await authenticate(editor, "gemini-api-key")
    assert credentials_file.exists()
    assert settings.read_text() == original_settings

    select_auth_method(environment, "vertex-ai")
    await authenticate(await environment.start_bare_editor(), "gemini-api-key")
    assert not credentials_file.exists()


async def test_an_unusable_auth_method_keeps_the_working_key(environment):
    editor = await environment.start_editor()
    await authenticate(editor, "oauth-personal")
    assert await get_used_key(environment, editor) == scratch.API_KEY


@pytest.mark.parametrize("selected", ["gemini-api-key", "oauth-personal", None])
async def test_a_key_in_meta_applies_only_to_its_client(environment, selected):
    select_auth_method(environment, selected)
    keyed_editor, other_editor = await environment.start_editor(), await environment.start_editor()
    await authenticate(keyed_editor, "gemini-api-key", **{"api-key": "own-key-value"})

    assert await get_used_key(environment, keyed_editor) == "own-key-value"
    if selected == "oauth-personal":
        assert (await expect_error(other_editor.new_session())).code == -32000
    else:
        assert await get_used_key(environment, other_editor) == scratch.API_KEY
    control_file = write_file(environment.data_directory / "control", "own-key-value")
    assert environment.find_files_containing("own-key-value") == [str(control_file)]


@pytest.mark.parametrize("selected", ["gemini-api-key", "oauth-personal", "vertex-ai", None])
async def test_missing_credentials_are_reported_with_the_fix(environment, selected):
    select_auth_method(environment, selected)
    editor = await environment.start_editor(env=NO_KEY, capabilities={"auth": {"terminal": True}})

    for request in (editor.new_session(), authenticate(editor, "gemini-api-key")):
        error = await expect_error(request)
        assert (error.code, "gemini-broker login" in error.message) == (-32000, True)
    assert await editor.request("auth/status") == {"state": "unauthenticated"}
    assert editor.initialize_response["authMethods"][0]["args"] == ["--login"]


async def test_bare_gemini_signs_in_with_no_key(environment):
    assert (
        await authenticate(await environment.start_bare_editor(env=NO_KEY), "gemini-api-key") == {}
    )


async def test_logout_and_authenticate_again(environment):
    editor = await environment.start_editor()
    assert (await editor.request("auth/status"))["state"] == "authenticated"

    await editor.request("logout")
    assert (await editor.request("auth/status"))["state"] == "unauthenticated"
    assert (await expect_error(editor.new_session())).code == -32000

    await authenticate(editor, "gemini-api-key")
    assert await get_used_key(environment, editor) == scratch.API_KEY


async def test_logout_removes_a_google_login(environment):
    select_auth_method(environment, "oauth-personal")
    credentials_file = write_file(environment.gemini_home / "oauth_creds.json", "{}")
    write_file(
        environment.gemini_home / "google_accounts.json", json.dumps({"active": "user@example.com"})
    )
    editor = await environment.start_editor(cwd=environment.home)
    assert (await editor.request("auth/status"))["accounts"][0]["email"] == "user@example.com"

    await editor.request("logout")

    assert not credentials_file.exists()


async def test_a_load_needs_only_an_api_key(environment):
    session_id = environment.run_terminal_turn("Earlier")
    select_auth_method(environment, None)
    key_only_env = {"GOOGLE_GEMINI_BASE_URL": None}  # No prompt is sent, so no API is called.
    bare = await environment.start_bare_editor(env=key_only_env)
    assert (await expect_error(bare.open_session(session_id))).code == -32000

    session = await (await environment.start_editor(env=key_only_env)).open_session(session_id)

    assert session.get_agent_text() == "Scripted reply."


@pytest.mark.parametrize("source", ["settings", "editor"])
async def test_a_silent_mcp_server_is_named(environment, source):
    server = environment.describe_mcp_server("silent")
    if source == "settings":
        environment.set_gemini_settings(
            mcpServers={"probe": {key: server[key] for key in ("command", "args")}}
        )
    servers = [server] if source == "editor" else []

    async def open_session(open_editor, *args):
        return await (await open_editor(*args)).new_session(mcpServers=servers)

    bare = asyncio.create_task(open_session(environment.start_bare_editor))
    error = await expect_error(open_session(environment.start_editor, "--start-timeout-seconds=10"))

    assert "may be silent: probe" in error.message
    assert not bare.done()
    bare.cancel()
