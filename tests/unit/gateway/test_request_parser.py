"""Parsing and validation of the requests of both APIs."""

import pytest

from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.request_parser import parse_completions_request
from tests.support.strategies import corrupt_each_value
from tests.unit.gateway.helpers import (
    MODEL,
    STRICT_FORMAT,
    build_call,
    build_message,
    build_result,
    convert_request,
    parse_body,
    parse_request,
)

IMAGE_URL = "data:image/png;base64,AAAA"
FUNCTION = {"name": "f", "parameters": {"properties": {"a": {}}, "required": ["a"]}}
COMMON_FIELDS = {"model": MODEL, "temperature": 1, "stop": ["x"], "max_tokens": 1}
RESPONSES_BODY = COMMON_FIELDS | {
    "instructions": "Be",
    "input": [
        build_message("user", [{"type": "input_image", "image_url": IMAGE_URL}]),
        {"type": "item_reference", "id": "rs_1"},
        build_call("c"),
        build_result("c", [{"type": "input_file", "filename": "a.pdf", "file_data": "AAAA"}]),
    ],
    "tools": [
        {"type": "namespace", "name": "n", "tools": [{"type": "function", **FUNCTION}]},
        {"type": "custom", "name": "c", "format": {"type": "grammar", "definition": "x"}},
    ],
    "tool_choice": {
        "type": "allowed_tools",
        "mode": "auto",
        "tools": [{"type": "custom", "name": "c"}],
    },
    "reasoning": {"effort": "low"},
    "text": STRICT_FORMAT,
}
CHAT_CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
CHAT_AUDIO = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "mp3"}}
COMPLETIONS_BODY = COMMON_FIELDS | {
    "messages": [
        build_message("system", [{"type": "image_url", "image_url": {"url": IMAGE_URL}}]),
        build_message("user", [CHAT_AUDIO]),
        {"role": "assistant", "content": "Wait", "tool_calls": [CHAT_CALL]},
        {"role": "tool", "tool_call_id": "c", "content": "x"},
    ],
    "tools": [{"type": "function", "function": FUNCTION}],
    "tool_choice": {"type": "function", "function": {"name": "f"}},
}


@pytest.mark.parametrize(
    ("parse", "valid_body"),
    [(parse_body, RESPONSES_BODY), (parse_completions_request, COMPLETIONS_BODY)],
)
def test_corrupted_request_is_converted_or_rejected_with_a_client_error(parse, valid_body):
    accepted_bodies, statuses = [], set()
    for body in corrupt_each_value(valid_body):
        try:
            request = parse(body)
        except ApiError as error:
            statuses.add(error.status)
        else:
            convert_request(request)
            accepted_bodies.append(body)

    assert 400 in statuses <= {400, 404}
    for name in valid_body.keys() - {"model", "input", "messages", "tools"}:
        assert {**valid_body, name: None} in accepted_bodies
    assert {**valid_body, "temperature": 0.5} in accepted_bodies
    assert {**valid_body, "temperature": ""} not in accepted_bodies


def build_input(**part):
    return {"input": [build_message("user", [part])]}


@pytest.mark.parametrize(
    ("params", "expected_param"),
    [
        ({"background": True}, "background"),
        ({"tools": [{"type": "file_search"}]}, "tools[0].type"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"input": [build_result("c")]}, "input"),
        ({"input": [build_call("c")]}, "input"),
        ({"input": [build_call("c"), build_call("c"), build_result("c")]}, "input"),
        ({"input": [build_message("assistant", "Hi")]}, "input"),
        ({"input": "", "instructions": "Be"}, "input"),
        ({"temperature": "hot"}, "temperature"),
        ({"reasoning": {"effort": "some"}}, "reasoning.effort"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        (
            {"text": {"format": {"type": "json_schema", "schema": {"type": 1}, "strict": True}}},
            "text.format.schema",
        ),
        (build_input(type="input_image", image_url="a.png"), "input[0].content[0].image_url"),
        (build_input(type="input_file", file_id="file_1"), "input[0].content[0].file_data"),
        (build_input(type="input_file", file_data="AAAA"), "input[0].content[0].filename"),
        (build_input(type="input_audio", data="!", format="wav"), "input[0].content[0].data"),
    ],
)
def test_error_names_the_parameter(params, expected_param):
    with pytest.raises(ApiError) as caught:
        parse_request(**params)
    assert (caught.value.status, caught.value.param) == (400, expected_param)


def test_chat_files_and_audio_become_inline_data():
    content = [
        {"type": "file", "file": {"file_data": "data:application/pdf;name=a;base64,AAAA"}},
        {"type": "file", "file": {"file_data": "AAAA", "filename": "report.pdf"}},
        CHAT_AUDIO,
    ]
    body = {"model": MODEL, "messages": [build_message("user", content)]}
    [message] = parse_completions_request(body).items
    assert message.parts == [
        {"inlineData": {"mimeType": mime_type, "data": "AAAA"}}
        for mime_type in ("application/pdf", "application/pdf", "audio/mp3")
    ]
