"""Listing, loading, forking and deleting sessions."""

import os
import sqlite3
import time
from contextlib import closing

import pytest

from acp_clients.demo.model import build_chunk, build_text_reply, build_tool_reply
from acp_server.protocol.transcript import Transcript
from tests.support.editor import expect_error
from tests.support.environment import write_file


async def list_sessions(editor, **params):
    return (await editor.request("session/list", params))["sessions"]


async def test_load_replays_what_was_shown_and_restores_model_and_mode(environment):
    first = await environment.start_session()
    model = first.open_response["models"]["availableModels"][-1]["modelId"]
    await first.request("set_model", modelId=model)
    await first.request("set_mode", modeId="autoEdit")
    link = write_file(environment.project / "notes.txt", "attached text")
    environment.model.enqueue_replies(
        [
            build_chunk({"text": "Hm", "thought": True}),
            *build_tool_reply("write_file", file_path="a", content="A"),
        ],
        build_text_reply("One ", "two ", "three."),
    )
    await first.prompt("Count", {"type": "resource_link", "uri": link.as_uri(), "name": "n"})
    await first.editor.quit()
    environment.run_cli("daemon", "stop")

    loaded = await (await environment.start_editor()).open_session(first.id)

    assert loaded.get_texts() == ["One two three."]
    assert loaded.get_texts("user_message_chunk") == ["Count", ""]
    kinds = ("agent_thought_chunk", "tool_call", "tool_call_update")
    replayed, live = (Transcript(item.get_updates(*kinds)).to_json() for item in (loaded, first))
    assert replayed == live
    assert [option["currentValue"] for option in loaded.open_response["configOptions"]] == [
        model,
        "autoEdit",
        "default",
    ]
    environment.model.enqueue_replies(build_tool_reply("write_file", file_path="b", content="B"))
    await loaded.prompt("More")
    assert environment.get_last_request().model == model
    assert "attached text" in environment.get_last_request().get_text()
    assert (environment.project / "b").exists()
    assert not loaded.editor.get_calls("session/request_permission")


async def test_resume_replays_nothing(environment):
    first = await environment.start_session()
    await first.prompt("Remember me")
    await first.editor.quit()

    loaded = await (await environment.start_editor()).open_session(first.id, "resume")

    assert loaded.get_agent_text() == ""
    await loaded.prompt("Who?")
    assert "Remember me" in environment.get_last_request().get_text()


async def test_list_pages_newest_first_with_or_without_cwd(faulty_environment):
    editor, other = (
        await faulty_environment.start_editor(),
        str(faulty_environment.make_directory("other")),
    )
    session_ids = []
    for number in range(53):
        session = await editor.new_session(**({"cwd": other} if number == 7 else {}))
        await session.prompt(f"echo {number}")
        session_ids.insert(0, session.id)

    page = await editor.request("session/list")
    last_page = await editor.request("session/list", {"cursor": page["nextCursor"]})

    assert [info["sessionId"] for info in page["sessions"] + last_page["sessions"]] == session_ids
    assert "nextCursor" not in last_page
    assert [info["title"] for info in await list_sessions(editor, cwd=other)] == ["echo 7"]
    assert (await expect_error(list_sessions(editor, cursor="nonsense"))).code == -32602


async def test_titles_come_from_the_first_prompt_until_one_is_set(faulty_environment):
    session = await faulty_environment.start_session()
    await session.prompt("echo   the first line\nand more")
    await session.request("set_title", title="Mine\x1b")
    await session.prompt("echo again")

    titles = [update["title"] for update in session.get_updates("session_info_update")]
    assert titles == ["echo the first line", "Mine"]
    assert [info["title"] for info in await list_sessions(session.editor)] == ["Mine"]
    assert (await expect_error(session.request("set_title", title=" "))).code == -32602


async def test_a_fork_copies_the_model_history_and_is_independent(environment):
    parent = await environment.start_session()
    await parent.prompt("Shared past")
    fork = await parent.editor.open_session(parent.id, "fork")

    await parent.prompt("Only the parent")
    await fork.prompt("Only the fork")
    fork_request = environment.get_last_request()
    await parent.prompt("Parent again")

    assert "Shared past" in fork_request.get_text("user")
    assert "Scripted reply." in fork_request.get_text("model")
    assert "Only the parent" not in fork_request.get_text()
    assert "Only the fork" not in environment.get_last_request().get_text()
    parent_ids = [info["_meta"]["broker"]["parent"] for info in await list_sessions(parent.editor)]
    assert parent_ids == [None, parent.id]


async def test_delete_removes_the_record_the_chat_and_the_sidecar(environment):
    session = await environment.start_session()
    await session.prompt("Forget this sentence")
    assert environment.find_chat_files(session.id)

    await session.request("delete")

    assert not environment.find_chat_files(session.id)
    assert not environment.get_sidecar_path(session.id).parent.exists()
    assert not await list_sessions(session.editor)
    assert (await expect_error(session.editor.open_session(session.id))).code == -32002
    await session.editor.quit()
    environment.run_cli("daemon", "stop")
    assert b"Forget this" not in b"".join(
        path.read_bytes() for path in environment.data_directory.glob("*.db*")
    )


async def test_additional_directories_are_added_to_the_workspace(environment):
    external_file = write_file(environment.root / "library" / "fact.txt", "a known fact")
    editor = await environment.start_editor()
    session = await editor.new_session(additionalDirectories=[str(external_file.parent)])
    environment.model.enqueue_replies(build_tool_reply("read_file", file_path=str(external_file)))

    await session.prompt("Read it")

    assert "a known fact" in str(environment.get_last_request().get_parts()[-1])
    assert (await list_sessions(editor))[0]["additionalDirectories"] == [str(external_file.parent)]


async def test_a_session_opens_only_in_its_own_directory_or_a_symlink_to_it(environment):
    link = environment.root / "link"
    link.symlink_to(environment.project)
    first = await environment.start_session(cwd=link)
    await first.prompt("Through the link")
    await first.editor.quit()
    editor = await environment.start_editor()

    other_directory = str(environment.make_directory("elsewhere"))
    assert (
        "fork it"
        in (await expect_error(editor.open_session(first.id, cwd=other_directory))).message
    )
    for name in (link, environment.project):
        assert [info["sessionId"] for info in await list_sessions(editor, cwd=str(name))] == [
            first.id
        ]
    await (await editor.open_session(first.id)).prompt("Again")
    assert "Through the link" in environment.get_last_request().get_text()


async def test_a_terminal_session_is_listed_and_loads_without_internal_text(environment):
    write_file(environment.project / "a.txt", "file body")
    environment.model.enqueue_replies(
        build_tool_reply("read_file", file_path="a.txt"), build_text_reply("It says little.")
    )
    session_id = environment.run_terminal_turn("What is in @a.txt")
    editor = await environment.start_editor()

    assert [info["title"] for info in await list_sessions(editor)] == ["What is in @a.txt"]
    session = await editor.open_session(session_id)

    assert session.get_texts("user_message_chunk") == ["What is in @a.txt"]
    assert (session.get_agent_text(), session.get_tool_statuses()) == (
        "It says little.",
        ["completed"],
    )
    await session.prompt("Go on")
    assert "It says little." in environment.get_last_request().get_text("model")


@pytest.mark.parametrize("is_left_open", [False, True])
async def test_turns_added_in_a_terminal_show_at_the_next_load(environment, is_left_open):
    first = await environment.start_session()
    await first.prompt("In the editor")
    if not is_left_open:
        await first.request("close")
    environment.run_terminal_turn("In the terminal", "--resume", first.id)

    loaded = await (await environment.start_editor()).open_session(first.id)
    await loaded.prompt("Back again")

    assert loaded.get_texts("user_message_chunk") == ["In the editor", "In the terminal"]
    request_text = environment.get_last_request().get_text()
    assert [request_text.count(text) for text in ("In the editor", "In the terminal")] == [1, 1]


@pytest.mark.parametrize(
    ("retention", "expected_titles"),
    [
        (None, ["echo 2", "echo 1", "echo 0"]),
        ({"enabled": True, "maxAge": "7d"}, ["echo 2", "echo 1"]),
        ({"enabled": True, "maxCount": 1}, ["echo 2"]),
        ({"enabled": False, "maxAge": "7d"}, ["echo 2", "echo 1", "echo 0"]),
    ],
)
async def test_sessions_expire_only_if_retention_is_enabled(
    environment, retention, expected_titles
):
    editor = await environment.start_editor()
    for number in range(3):
        session = await editor.new_session()
        await session.prompt(f"echo {number}")
        await session.request("close")
    old_timestamp = time.time() - 90 * 86400
    with closing(sqlite3.connect(environment.data_directory / "sessions.db")) as store, store:
        sql = "UPDATE session_records SET updated_at = ? WHERE title = 'echo 0'"
        store.execute(sql, (old_timestamp,))
    for path in environment.gemini_home.glob("tmp/*/chats/*"):
        os.utime(path, (old_timestamp, old_timestamp))
    environment.set_gemini_settings(general={"sessionRetention": retention})

    await (await editor.new_session()).request("close")  # Retention applies when a session opens.

    assert [info["title"] for info in await list_sessions(editor)] == expected_titles
