"""Conversion of a parsed request to the parameters of Gemini's API."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_clients.gateway.models import CallMetadata, ToolName
from tests.unit.gateway.helpers import (
    CITY,
    STRICT_FORMAT,
    WEATHER,
    build_call,
    build_message,
    build_result,
    convert_request,
    parse_request,
)

PLACEHOLDER = "skip_thought_signature_validator"
TOOLS = [WEATHER, {"type": "custom", "name": "patch"}, {"type": "web_search"}]
QUESTION = build_message("user", "Weather?")


def get_config(**params):
    return convert_request(parse_request(**params))["config"]


def get_contents(*items, metadata=None, **params):
    return convert_request(parse_request(list(items), **params), metadata)["contents"]


def summarize_contents(contents):
    """Returns each content's role, and the text or call ID of each of its parts."""
    return [
        (content["role"], *(part.get("text") or get_call_id(part) for part in content["parts"]))
        for content in contents
    ]


def get_call_id(part):
    return (part.get("functionCall") or part["functionResponse"])["id"]


@given(st.lists(st.text(min_size=1), min_size=6, max_size=6))
def test_text_is_unchanged_in_every_role(texts):
    roles = ("developer", "user", "assistant", "system", "user")
    request = parse_request(
        list(map(build_message, roles, texts[1:], strict=True)), instructions=texts[0]
    )
    params = convert_request(request)
    assert params["config"]["systemInstruction"]["parts"] == [{"text": text} for text in texts[:2]]
    assert summarize_contents(params["contents"]) == [
        ("user", texts[2]),
        ("model", texts[3]),
        ("user", "<system_message>\n", texts[4], "\n</system_message>", texts[5]),
    ]


@given(st.permutations([*map(build_result, "abc"), build_message("user", "Also")]))
def test_results_directly_follow_their_calls_in_call_order(inputs):
    contents = get_contents(QUESTION, *map(build_call, "abc"), *inputs)
    assert summarize_contents(contents)[1:] == [
        ("model", *"abc"),
        ("user", *"abc"),
        ("user", "Also"),
    ]
    outputs = [part["functionResponse"]["response"]["output"] for part in contents[2]["parts"]]
    assert outputs == list("abc")


def test_first_call_of_each_step_has_its_signature_or_the_placeholder():
    items = [QUESTION, *map(build_call, "ab"), *map(build_result, "ba")]
    items += [*map(build_call, "cd"), *map(build_result, "cd")]
    contents = get_contents(*items, metadata={"a": CallMetadata("gemini-id", "c2ln")})
    signatures = [
        part.get("thoughtSignature") for part in contents[1]["parts"] + contents[3]["parts"]
    ]
    assert signatures == ["c2ln", None, PLACEHOLDER, None]
    assert summarize_contents(contents)[1:3] == [
        ("model", "gemini-id", "b"),
        ("user", "gemini-id", "b"),
    ]


def test_history_may_start_with_a_call_and_reuse_its_id():
    contents = get_contents(build_call("a"), build_result("a"), build_call("a"), build_result("a"))
    assert summarize_contents(contents) == [("user", "."), *[("model", "a"), ("user", "a")] * 2]


def test_image_in_a_result_is_nested_only_for_gemini_3():
    image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
    expected = [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]
    items = (QUESTION, build_call("a"), build_result("a", [image]))
    assert get_contents(*items)[-1]["parts"][0]["functionResponse"]["parts"] == expected
    assert get_contents(*items, model="gemini-2.5-pro")[-1]["parts"] == expected


@pytest.mark.parametrize(
    ("model", "expected_values"),
    [
        ("gemini-2.5-pro", [128, 512, 8192, 24576]),
        ("gemini-2.5-flash-lite", [0, 512, 8192, 24576]),
        ("gemini-3-pro-preview", ["LOW", "LOW", "HIGH", "HIGH"]),
        ("gemini-3.1-pro-preview-customtools", ["LOW", "LOW", "MEDIUM", "HIGH"]),
        ("gemini-3-flash-preview", ["MINIMAL", "MINIMAL", "MEDIUM", "HIGH"]),
        ("gemini-3.5-flash-lite", ["MINIMAL", "MINIMAL", "MEDIUM", "HIGH"]),
        ("gemini-3.8-flash", ["LOW", "LOW", "MEDIUM", "HIGH"]),
        ("gemma-4-31b-it", ["MINIMAL", "MINIMAL", "HIGH", "HIGH"]),
        ("unknown", [None] * 4),
    ],
)
def test_effort_becomes_the_nearest_accepted_value(model, expected_values):
    configs = [
        get_config(model=model, reasoning={"effort": effort}).get("thinkingConfig", {})
        for effort in ("none", "minimal", "medium", "xhigh")
    ]
    values = [config.get("thinkingLevel", config.get("thinkingBudget")) for config in configs]
    assert values == expected_values
    assert not configs[0].get("includeThoughts")


def test_penalties_are_sent_only_to_a_model_that_accepts_them():
    params = {"temperature": 0, "stop": "$END", "max_output_tokens": 9, "frequency_penalty": 0.5}
    expected = {"temperature": 0, "stopSequences": ["$END"], "maxOutputTokens": 9}
    assert get_config(model="gemini-2.5-flash-lite", **params) == expected
    assert get_config(model="gemini-2.0-flash", **params) == expected | {"frequencyPenalty": 0.5}


@pytest.mark.parametrize(
    ("choice", "expected_names", "is_forced"),
    [
        ("none", [], False),
        ("auto", ["weather", "patch"], False),
        ("required", ["weather", "patch"], True),
        ({"type": "custom", "name": "patch"}, ["patch"], True),
    ],
)
def test_tool_choice_selects_declarations_and_mode(choice, expected_names, is_forced):
    config = get_config(tools=TOOLS, tool_choice=choice, text=STRICT_FORMAT)
    declarations = [*tool["functionDeclarations"] for tool in config.get("tools", [])]
    assert [declaration["name"] for declaration in declarations] == expected_names
    assert ("toolConfig" in config, "responseJsonSchema" in config) == (is_forced, not is_forced)


def test_response_format_is_native_unless_the_model_rejects_it_with_tools():
    assert get_config(model="gemini-2.5-pro", text=STRICT_FORMAT)["responseJsonSchema"] == CITY
    config = get_config(text={"format": {"type": "json_object"}})
    assert (config["responseMimeType"], "responseJsonSchema" in config) == (
        "application/json",
        False,
    )
    config = get_config(model="gemini-2.5-pro", text=STRICT_FORMAT, tools=TOOLS)
    assert '"required":["city"]' in config["systemInstruction"]["parts"][0]["text"]


NAME_PARTS = st.text("a1._ é", max_size=4) | st.text("ab", min_size=62, max_size=66)


@given(st.sets(st.builds(ToolName, NAME_PARTS, st.none() | NAME_PARTS), max_size=30))
def test_tool_names_are_unique_and_valid(names):
    gemini_names = {name.to_gemini_name() for name in names}
    assert len(gemini_names) == len(names)
    assert all(re.fullmatch(r"[A-Za-z_][\w.-]{0,63}", name, re.ASCII) for name in gemini_names)
