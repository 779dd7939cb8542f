"""Each parser accepts valid input, and returns a value or its own error for any other input."""

import json
import os
from contextlib import suppress

from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from acp_clients.cli import ps
from acp_clients.exec import prompt
from acp_server import hello, process_attributes
from acp_server.agents.gemini.chat_files import chat_paths
from acp_server.agents.gemini.chat_files.terminal_sessions import TerminalSessions
from acp_server.client_context import ClientContext
from acp_server.identity import sidecar
from acp_server.jsonrpc.codec import encode_line
from acp_server.jsonrpc.errors import InvalidParamsError
from tests.support.environment import write_file
from tests.support.strategies import corrupt_each_value

OS_STRINGS = st.binary(max_size=8).map(lambda raw: os.fsdecode(raw.replace(b"\0", b"")))


def list_corrupted_lists(valid_list):
    return [value for value in corrupt_each_value(valid_list) if isinstance(value, list)]


@given(OS_STRINGS, st.lists(OS_STRINGS), st.dictionaries(st.text("AB", min_size=1), OS_STRINGS))
def test_hello_round_trips(cwd, args, env):
    expected = (os.getpid(), process_attributes.read_current(), cwd, args, env)
    assert hello.decode(hello.encode(cwd, args, env)) == expected


@given(st.binary())
def test_invalid_hello_raises_only_value_error(data):
    with suppress(ValueError):
        assert len(hello.decode(data.hex().encode())) == 5


def test_corrupted_exec_input_is_parsed_or_rejected(tmp_path):
    def parse_event(event):
        path = write_file(tmp_path / "input", json.dumps(event))
        return prompt.read_prompt(None, str(path), (), "stream-json")

    valid_event = {"schemaVersion": 2, "type": "message", "role": "user", "content": "Hi"}
    valid_event["images"] = [{"mediaType": "image/png", "data": "AAAA"}]
    assert parse_event(valid_event) == [
        {"type": "text", "text": "Hi"},
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
    ]
    outcomes = set()
    for event in corrupt_each_value(valid_event):
        try:
            outcomes.add(bool(parse_event(event)))
        except InvalidParamsError:
            outcomes.add("rejected")
    assert outcomes == {True, "rejected"}


def test_corrupted_chat_file_is_imported_or_skipped(isolated_home):
    project_directory = isolated_home / ".gemini" / "tmp" / "project"
    write_file(project_directory / chat_paths.PROJECT_ROOT_FILE, "/project")
    context = ClientContext(hello.encode("/project", [], {"HOME": str(isolated_home)}))

    def count_sessions_and_turns(records):
        path = project_directory / "chats" / "session-12345678.jsonl"
        write_file(path, b"".join(map(encode_line, records)))
        sessions = TerminalSessions("gemini")
        changes = sessions.find_changes(context, dict)
        return len(changes.changed_records), len(sessions.read_new_turns(context, "12345678", b""))

    diff = {"newContent": "b", "originalContent": "a", "filePath": "/a"}
    call = {"id": "c", "name": "replace", "args": {"file_path": "a"}, "resultDisplay": diff}
    parts = [{"text": "Hi"}, {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]
    thought = {"subject": "S", "description": "D"}
    valid_records = [
        {"sessionId": "12345678", "summary": "Title"},
        {"$set": {"messages": [{"id": "1", "type": "user", "content": parts}]}},
        {"id": "2", "type": "gemini", "content": "Yes", "thoughts": [thought], "toolCalls": [call]},
        {"$patch": {"id": "2", "toolCalls": [{"id": "c", "status": "success"}], "orderIds": ["2"]}},
    ]
    assert count_sessions_and_turns(valid_records) == (1, 1)
    assert {(0, 0), (1, 1)} <= set(
        map(count_sessions_and_turns, list_corrupted_lists(valid_records))
    )


def test_corrupted_sidecar_is_listed_or_skipped(isolated_home):
    def get_first_word_of_ps(records):
        for name, record in zip((sidecar.NAME, sidecar.EXTRAS_NAME), records, strict=False):
            write_file(isolated_home / ".gemini/tmp/project/id" / name, json.dumps(record))
        return CliRunner(catch_exceptions=False).invoke(ps.command).output.split()[0]

    valid_records = [
        sidecar.build_record(os.getpid(), "id", "/project", "1"),
        {"pid": os.getpid(), "state": "idle", "title": "T", "model": "m"}
        | {"pane": {"multiplexer": "tmux", "id": "%1"}},
    ]
    assert get_first_word_of_ps(valid_records) == "TOOL"
    assert set(map(get_first_word_of_ps, list_corrupted_lists(valid_records))) == {"TOOL", "No"}
