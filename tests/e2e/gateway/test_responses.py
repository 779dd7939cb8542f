"""Requests and responses, through the official client and the real Gemini CLI."""

import json

import openai
import pydantic
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent

from acp_clients.demo.model import HttpError, build_chunk, build_text_reply
from tests.support.environment import merge_dicts

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
REPLY_WITH_THOUGHT = [
    build_chunk({"text": "**Plan** Look first.", "thought": True}),
    *build_text_reply("Héllo ", "😀"),
]


class Weather(pydantic.BaseModel):
    degrees: int


def build_user_message(content):
    return {"role": "user", "content": content}


def get_system_prompt(request):
    return request.body["systemInstruction"]["parts"][0]["text"]


async def test_model_list_matches_gemini(environment, gateway):
    listed = [model.id for model in gateway.client.models.list()]
    assert listed == [model["id"] for model in environment.run_cli_json("models")]
    for model in listed:
        assert gateway.respond("Hi", model=model).output_text == "Scripted reply."
        assert model in ("auto", environment.get_last_request().model)
    with pytest.raises(openai.NotFoundError, match=gateway.model):
        gateway.respond("Hi", model="gpt-5")


async def test_response_over_http_sse_and_websocket(environment, gateway):
    environment.model.enqueue_replies(REPLY_WITH_THOUGHT, REPLY_WITH_THOUGHT, REPLY_WITH_THOUGHT)
    complete = Response.model_validate(gateway.respond("Hi").to_dict())
    with gateway.client.responses.stream(model=gateway.model, input="Hi") as stream:
        streamed = stream.get_final_response()
    with gateway.client.responses.connect() as socket:
        socket.response.create(model=gateway.model, input="Hi")
        events = [socket.recv()]
        while events[-1].type != "response.completed":
            events.append(socket.recv())

    for response in (complete, streamed, events[-1].response):
        assert (response.status, response.output_text) == ("completed", "Héllo 😀")
        assert "Look first." in response.output[0].summary[0].text
        assert (response.usage.input_tokens, response.usage.output_tokens) == (120, 8)
    for number, event in enumerate(events):
        pydantic.TypeAdapter(ResponseStreamEvent).validate_python(event.to_dict())
        assert event.sequence_number == number


async def test_completion_with_and_without_streaming(environment, gateway):
    environment.model.enqueue_replies(REPLY_WITH_THOUGHT, REPLY_WITH_THOUGHT)
    complete = ChatCompletion.model_validate(gateway.complete(build_user_message("Hi")).to_dict())
    stream = gateway.complete(
        build_user_message("Hi"), stream=True, stream_options={"include_usage": True}
    )
    *chunks, usage = [ChatCompletionChunk.model_validate(chunk.to_dict()) for chunk in stream]

    assert complete.choices[0].message.content == "Héllo 😀"
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Héllo 😀"
    assert complete.choices[0].finish_reason == chunks[-1].choices[0].finish_reason == "stop"
    assert complete.usage.total_tokens == usage.usage.total_tokens == 128


async def test_the_model_gets_roles_images_and_settings(environment, gateway):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
    gateway.complete(
        {"role": "system", "content": "Be brief."},
        {"role": "developer", "content": "Keep ${AvailableTools} and $GEMINI_API_KEY."},
        build_user_message([{"type": "text", "text": "/first"}, image]),
        {"role": "assistant", "content": "Seen."},
        {"role": "system", "content": "Now in French."},
        build_user_message([{"type": "text", "text": "Second"}, image]),
        reasoning_effort="low",
        temperature=0.25,
        max_completion_tokens=99,
        stop="END",
    )

    sent = environment.get_last_request()
    unescaped = get_system_prompt(sent).replace("\u200b", "")
    assert unescaped == "Be brief.\n\nKeep ${AvailableTools} and $GEMINI_API_KEY."
    assert [turn["role"] for turn in sent.body["contents"]] == ["user", "model", "user"]
    assert sent.get_text().replace("\u200b", "").split() == (
        "/first Seen. <system_message> Now in French. </system_message> Second".split()  # noqa: SIM905
    )
    assert json.dumps(sent.get_parts()).count(PIXEL) == 2
    expected = {"temperature": 0.25, "maxOutputTokens": 99, "stopSequences": ["END"]}
    config = sent.body["generationConfig"]
    assert config == merge_dicts(config, expected | {"thinkingConfig": {"thinkingLevel": "LOW"}})


async def test_a_json_schema_is_an_instruction_and_the_answer_is_checked(environment, gateway):
    environment.model.enqueue_replies(
        build_text_reply('```json\n{"degrees"', ": 21}\n```"), build_text_reply("It is warm.")
    )
    parse = gateway.client.responses.parse

    response = parse(model=gateway.model, input="Weather?", text_format=Weather)

    assert response.output_parsed == Weather(degrees=21)
    assert '"required":["degrees"]' in environment.get_last_request().get_text()
    with pytest.raises(openai.InternalServerError, match="not JSON"):
        parse(model=gateway.model, input="Weather?", text_format=Weather)


async def test_geminis_errors_have_openais_statuses(environment, gateway):
    for status, expected in ((401, 401), (429, 429), (400, 400), (503, 502)):
        for stream in (False, True):
            environment.model.requests.clear()
            environment.model.fallback = lambda request, status=status: HttpError(status, "No")
            with pytest.raises(openai.APIStatusError) as caught:
                gateway.respond("Hi", stream=stream)
            assert (caught.value.status_code, len(environment.model.requests)) == (expected, 1)


async def test_truncated_reply_reports_reason(environment, gateway):
    environment.model.enqueue_replies(
        build_text_reply("Long", finish="MAX_TOKENS"), build_text_reply("Rude", finish="SAFETY")
    )
    assert gateway.respond("Hi").incomplete_details.reason == "max_output_tokens"
    assert gateway.complete(build_user_message("Hi")).choices[0].finish_reason == "content_filter"

    environment.model.enqueue_replies(
        [build_chunk({"text": "**Hm** Hm", "thought": True}, finish="MAX_TOKENS")]
    )
    assert gateway.respond("Hi").status == "incomplete"
    with pytest.raises(openai.BadRequestError, match="too long"):
        gateway.respond("many words " * 500_000)

    environment.model.enqueue_replies(build_text_reply("Broke", finish=None))
    last = list(gateway.respond("Hi", stream=True))[-1]
    assert (last.type, last.response.error.code) == ("response.failed", "server_error")


async def test_invalid_request_error_names_the_parameter(environment, gateway):
    link = {"type": "input_image", "image_url": "http://127.0.0.1:9/a.png"}
    orphan_result = {"type": "function_call_output", "call_id": "c", "output": ""}
    for params, name in [
        ({"background": True}, "background"),
        ({"tools": [{"type": "file_search"}]}, "tools[0].type"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"input": [build_user_message([link])]}, "input[0].content[0].image_url"),
        ({"input": [orphan_result]}, "input"),
        ({"input": []}, "input"),
        ({"temperature": "hot"}, "temperature"),
        ({"reasoning": {"effort": "some"}}, "reasoning.effort"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
    ]:
        with pytest.raises(openai.BadRequestError) as caught:
            gateway.respond(**{"input": "Hi", **params})
        assert caught.value.param == name
    with pytest.raises(openai.BadRequestError) as caught:
        gateway.complete(build_user_message("Hi"), stop="$GEMINI_API_KEY")
    assert "stop sequence" in json.dumps(caught.value.body)
    assert not environment.model.requests
