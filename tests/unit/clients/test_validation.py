import json

import pytest

from acp_clients.exec.stream_input import parse_stream_json
from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.models import Message, ToolCall, ToolName, ToolResult
from acp_clients.gateway.request_parser import parse_completions_request
from acp_clients.panes import files
from acp_server.identity import liveness
from acp_server.jsonrpc.errors import InvalidParamsError

USER_MESSAGE = {"role": "user", "content": "Hi"}
STREAM_MESSAGE = {"schemaVersion": 2, "type": "message", **USER_MESSAGE}
IMAGE = {"mediaType": "image/png", "data": "AAAA"}


def build_tools(**function):
    return {"tools": [{"type": "function", "function": function}]}


def test_stream_json_yields_text_and_images():
    assert list(parse_stream_json("\n" + json.dumps(STREAM_MESSAGE | {"images": [IMAGE]}))) == [
        ("Hi", [{"type": "image", "mimeType": "image/png", "data": "AAAA"}])
    ]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"schemaVersion": 1}, "schemaVersion is invalid"),
        ({"type": "reply"}, "type is invalid"),
        ({"type": "prompt"}, "role is an unknown field"),
        ({"role": "assistant"}, "role is invalid"),
        ({"content": None}, "content is invalid"),
        ({"images": [{"data": ""}]}, "images[0].mediaType is required"),
        ({"images": [IMAGE | {"mediaType": "text/plain"}]}, "images[0].mediaType is invalid"),
        ({"images": [IMAGE | {"data": "!"}]}, "images[0].data is invalid"),
    ],
)
def test_stream_json_error_names_line_and_field(fields, expected):
    with pytest.raises(InvalidParamsError) as caught:
        list(parse_stream_json("\n" + json.dumps(STREAM_MESSAGE | fields)))
    assert caught.value.message.startswith(f"Input line 2: {expected}")


def test_completions_request_is_parsed():
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
    messages = [
        {"role": "system", "content": "Rules"},
        {"role": "user", "content": "half a pair: \ud83d"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "Done"},
    ]
    body = {"model": "m", "messages": messages, "temperature": 1, "stop": "x", "user": "ignored"}

    request = parse_completions_request(body | build_tools(name="f"))

    assert request.tools[0].name == ToolName("f")
    assert request.generation_config == {"temperature": 1, "stopSequences": ["x"]}
    assert request.items == [
        Message("system", [{"text": "Rules"}]),
        Message("user", [{"text": "half a pair: \ud83d"}]),
        ToolCall("c", ToolName("f"), {"a": 1}),
        ToolResult("c", [{"text": "Done"}]),
    ]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"model": None}, "model"),
        ({"seed": True}, "seed"),
        ({"n": 2}, "n"),
        ({"stop": [1]}, "stop[0]"),
        ({"messages": [{}]}, "messages[0].role"),
        ({"messages": [{"role": "tool"}]}, "messages[0].tool_call_id"),
        (
            {"messages": [USER_MESSAGE | {"content": [{"type": "text"}]}]},
            "messages[0].content[0].text",
        ),
        (
            {"response_format": {"type": "json_schema", "json_schema": {}}},
            "response_format.json_schema.schema",
        ),
        (build_tools(), "tools[0].function.name"),
    ],
)
def test_gateway_error_names_the_parameter(fields, param):
    with pytest.raises(ApiError) as caught:
        parse_completions_request({"model": "m", "messages": [USER_MESSAGE], **fields})
    assert (caught.value.status, caught.value.param) == (400, param)


def test_handoff_preserves_undecodable_environment_and_is_deleted(tmp_path):
    handoff = files.Handoff("/", {}, {"A\udcff": "\udcfe"}, "record.json")
    files.write_handoff(tmp_path / "handoff", handoff)
    assert files.consume_handoff(tmp_path / "handoff") == handoff
    assert not list(tmp_path.iterdir())


def test_pane_record_round_trip(tmp_path):
    process = liveness.describe_current_process()
    files.write_record(tmp_path / "record", files.PaneRecord("id", process["pid"], process, "%1"))
    record = files.read_record(tmp_path / "record")
    assert (record.pane_id, record.exit_status, record.is_alive()) == ("%1", None, True)


@pytest.mark.parametrize("content", ["", "[]", '{"session_id": "id", "pid": "1"}'])
def test_invalid_pane_record_is_treated_as_missing(tmp_path, content):
    (tmp_path / "record").write_text(content)
    assert files.read_record(tmp_path / "record") is None
