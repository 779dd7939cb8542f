import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acp_server.protocol.content import AGENT_CHUNK, build_text_chunk
from acp_server.protocol.v2 import tool_calls
from acp_server.protocol.v2.updates import UpdateTranslator
from tests.support import schema

TEXTS = st.lists(st.sampled_from(["a\n", "a\n", "a\n", "b\n", "\n", "c\r\n", "d"]), max_size=30)


def convert_updates(translator, *updates):
    converted = [*translator.convert_update(update) for update in updates]
    for update in converted:
        params = {"sessionId": "s", "update": update}
        message = {"jsonrpc": "2.0", "method": "session/update", "params": params}
        assert not schema.list_message_errors(message, None, version=2)
    return converted


def convert_diff(path, old_text, new_text):
    diff = {"type": "diff", "path": path, "oldText": old_text, "newText": new_text}
    [update] = tool_calls.convert_update({"toolCallId": "call", "content": [diff]})
    return update["content"][0]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("patches")


@settings(max_examples=60)
@given(old_lines=TEXTS, new_lines=TEXTS)
def test_git_applies_the_patch(directory, old_lines, new_lines):
    prefix, suffix = "start\n" * 5, "end\n" * 5 * (len(old_lines) % 2)
    old_text, new_text = (prefix + "".join(lines) + suffix for lines in (old_lines, new_lines))
    file = directory / "file"
    file.write_bytes(old_text.encode())
    if patch := convert_diff("/file", old_text, new_text).get("patch"):
        text = patch["text"].replace(" /file", " x/file").encode()
        subprocess.run(["git", "apply", "--unidiff-zero"], input=text, cwd=directory, check=True)
    assert file.read_bytes() == new_text.encode()


def test_only_a_large_file_omits_the_patch():
    text = "".join(f"{index}\n" for index in range(15_000))
    assert "@@ -498,7 +498,7 @@" in str(convert_diff("/f", text, text.replace("\n500\n", "\nx\n")))
    assert convert_diff("/f", text, text * 2) == {
        "type": "diff",
        "changes": [{"operation": "modify", "path": "/f", "fileType": "text"}],
    }


def test_a_null_does_not_clear_a_field():
    update = {"sessionUpdate": "tool_call_update", "toolCallId": "call"}
    assert convert_updates(UpdateTranslator({}), {**update, "title": None}) == [update]


def test_plans_commands_and_grouped_options_get_their_v2_shape():
    group = {"group": "g", "name": "G", "options": [{"value": "v", "name": "V"}]}
    option = {"id": "o", "name": "O", "type": "select", "currentValue": "v", "options": [group]}
    command = {"name": "c", "description": "C", "input": {"hint": "text"}}
    v1_commands = [command, command, {**command, "name": "c subcommand"}]
    plan, commands, options = convert_updates(
        UpdateTranslator({}),
        {"sessionUpdate": "plan", "entries": []},
        {"sessionUpdate": "available_commands_update", "availableCommands": v1_commands},
        {"sessionUpdate": "current_mode_update", "currentModeId": "v"},
        {"sessionUpdate": "config_option_update", "configOptions": [option]},
    )
    assert plan["sessionUpdate"] == "plan_update"
    assert commands["availableCommands"] == [
        {**command, "type": "command", "input": {"type": "text", "hint": "text"}}
    ]
    assert options["configOptions"][0]["options"][0]["groupId"] == "g"


def test_a_replay_empties_each_message_once_and_has_no_historical_state():
    translator = UpdateTranslator({})
    translator.is_replaying = True
    chunk = build_text_chunk(AGENT_CHUNK, "stored without an id")
    marker = {"sessionUpdate": "_broker/turn", "state": "ended", "stopReason": "end_turn"}
    updates = convert_updates(translator, chunk, chunk, marker, chunk)
    assert [update["content"] == [] for update in updates] == [True, False, False, True, False]
    assert list(translator.finish_opening("waiting")) == [
        {"sessionUpdate": "replay_complete"},
        {"sessionUpdate": "state_update", "state": "requires_action"},
    ]


def test_concurrent_user_requests_change_the_state_once():
    translator = UpdateTranslator({})
    translator.is_running = True
    states = [
        [update["state"] for update in translator.count_user_request(delta)]
        for delta in (1, 1, -1, -1)
    ]
    assert states == [["requires_action"], [], [], ["running"]]
