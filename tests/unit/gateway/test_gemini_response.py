"""Conversion and validation of Gemini's responses and errors."""

import json

import pytest

from acp_clients.demo.model import build_chunk, build_text_reply, build_tool_reply
from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.gemini_errors import convert_error
from acp_clients.gateway.gemini_response import ChunkConverter
from acp_clients.gateway.json_schema import JsonSchema
from acp_clients.gateway.models import TextDelta, ToolName
from acp_server.jsonrpc.errors import RpcError
from acp_server.redaction import Redactor
from tests.unit.gateway.helpers import CITY, STRICT_FORMAT, WEATHER, parse_request

PATCH = {"type": "custom", "name": "patch"}


def convert_reply(chunks, **params):
    converter = ChunkConverter(parse_request(**params))
    return [*converter.convert_chunk(chunk) for chunk in chunks] + converter.finish_response()


@pytest.mark.parametrize(("is_parallel", "expected_count"), [(None, 2), (True, 2), (False, 1)])
def test_parallel_tool_calls_limits_the_calls(is_parallel, expected_count):
    name = ToolName("weather", "far away")
    tools = [{"type": "namespace", "name": "far away", "tools": [WEATHER]}, PATCH]
    reply = [
        build_chunk({"functionCall": {"name": name.to_gemini_name()}}),
        *build_tool_reply("patch", input="+ a"),
    ]
    *calls, end = convert_reply(reply, tools=tools, parallel_tool_calls=is_parallel)
    expected_calls = [(name, {}, False), (ToolName("patch"), {"input": "+ a"}, True)]
    assert [call[1:] for call in calls] == expected_calls[:expected_count]
    assert end.reason == "tool_calls"


@pytest.mark.parametrize(
    ("reply", "expected_reason"),
    [
        (build_text_reply('{"ci', finish="MAX_TOKENS"), "length"),
        ([{"candidates": [{"finishReason": "SAFETY"}]}], "content_filter"),
        ([{"promptFeedback": {"blockReason": "OTHER"}}], "content_filter"),
    ],
)
def test_truncated_response_reports_its_reason_and_is_not_validated(reply, expected_reason):
    assert convert_reply(reply, text=STRICT_FORMAT)[-1].reason == expected_reason


@pytest.mark.parametrize(
    ("reply", "params", "expected_code"),
    [
        (build_text_reply("Warm"), {"text": {"format": {"type": "json_object"}}}, "invalid_json"),
        (build_text_reply('{"city": 1}'), {"text": STRICT_FORMAT}, "schema_violation"),
        (
            build_text_reply("No"),
            {"tools": [PATCH], "tool_choice": "required"},
            "tool_call_missing",
        ),
        (build_tool_reply("run_shell_command"), {"tools": [WEATHER]}, "invalid_tool_call"),
        (build_tool_reply("patch", input=1), {"tools": [PATCH]}, "invalid_tool_call"),
        (build_tool_reply("weather"), {"tools": [WEATHER | {"strict": True}]}, "invalid_tool_call"),
        ([build_chunk(finish="MALFORMED_FUNCTION_CALL")], {}, "server_error"),
        ([], {}, "server_error"),
    ],
)
def test_response_that_violates_the_request_is_an_error(reply, params, expected_code):
    with pytest.raises(ApiError) as caught:
        convert_reply(reply, **params)
    assert (caught.value.status, caught.value.code) == (502, expected_code)


def test_schema_without_strict_is_not_enforced():
    text = {"format": {"type": "json_schema", "schema": CITY}}
    assert convert_reply(build_text_reply("{}"), text=text)[-1].reason == "stop"


def test_code_fence_is_removed_from_json_that_was_only_instructed():
    reply = build_text_reply('```json\n{"city"', ': "Oslo"}\n```\n')
    events = convert_reply(reply, model="gemini-2.5-pro", text=STRICT_FORMAT, tools=[WEATHER])
    assert events[:-1] == [TextDelta('{"city": "Oslo"}')]


def test_only_local_references_and_supported_patterns_are_evaluated(tmp_path):
    definition = {"$defs": {"a": {"pattern": "^a"}}, "$ref": "#/$defs/a", "pattern": r"\p{L}"}
    schema = JsonSchema(definition, is_strict=True)
    assert schema.find_violation("abc") is None
    assert "does not match" in schema.find_violation("b")
    (tmp_path / "schema.json").write_text("{}")
    external = JsonSchema({"$ref": (tmp_path / "schema.json").as_uri()}, is_strict=True)
    with pytest.raises(ApiError, match="cannot be evaluated"):
        external.find_violation(1)


@pytest.mark.parametrize(
    ("status", "message", "expected"),
    [
        (400, "API key not valid.", (401, "gemini_sign_in_needed")),
        (400, "The input token count (2) exceeds the maximum.", (400, "context_length_exceeded")),
        (404, "No such {model}.", (404, "model_not_found")),
        (503, "Overloaded.", (502, "server_error")),
    ],
)
def test_api_error_is_unwrapped_and_classified(status, message, expected):
    nested = json.dumps({"error": {"message": json.dumps({"error": {"message": message}})}})
    error = convert_error(RpcError(nested, data={"gemini": {"httpStatus": status}}), Redactor({}))
    assert (error.status, error.code) == expected
    assert error.message.endswith(message)


def test_network_failure_names_the_variables_to_check():
    error = convert_error(RpcError("exception TypeError: fetch failed"), Redactor({}))
    assert (error.status, "HTTPS_PROXY" in error.message) == (502, True)
