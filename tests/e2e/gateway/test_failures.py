"""API errors, disconnecting and concurrent callers, and a crash of Gemini's process."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import psutil
import pytest

from acp_clients.demo.model import HttpError, build_text_reply
from tests.support.environment import kill_process, wait_until
from tests.support.gateway import run_gateway


def count_connections(pid):
    connections = psutil.Process(pid).net_connections("tcp")
    return sum(connection.status == psutil.CONN_ESTABLISHED for connection in connections)


async def test_api_errors_have_openai_statuses_and_are_not_retried(environment, gateway):
    api_key = environment.env["GEMINI_API_KEY"]
    for status, expected_status in ((401, 401), (429, 429), (400, 400), (503, 502)):
        for stream in (False, True):
            environment.model.requests.clear()
            environment.model.enqueue_replies(HttpError(status, f"Denied for {api_key}"))
            with pytest.raises(openai.APIStatusError) as raised:
                gateway.respond("Hi", stream=stream)
            assert raised.value.status_code == expected_status
            assert raised.value.body["message"].endswith("Denied for [REDACTED]")
            assert len(environment.model.requests) == 1

    environment.model.enqueue_replies(build_text_reply("Half", finish=None))
    with pytest.raises(openai.APIError, match="without a finish reason"):
        list(gateway.complete({"role": "user", "content": "Hi"}, stream=True))


async def test_disconnect_aborts_the_api_request_and_releases_its_slot(environment):
    with run_gateway(environment, "--max-requests=1") as gateway:
        pid = gateway.get_gemini_pid()
        for count, (stream, text) in enumerate(((False, "Half"), (True, "Half"), (True, "")), 1):
            environment.queue_paused_reply(text)
            body = {"model": gateway.model, "input": "Hi", "stream": stream}
            with gateway.send_raw_request(json.dumps(body)):
                await wait_until(lambda count=count: len(environment.model.requests) == count)
                assert count_connections(pid) == 1
                with pytest.raises(openai.RateLimitError):
                    gateway.respond("Hi")
            await wait_until(lambda: count_connections(pid) == 0)

        environment.queue_paused_reply("Half")
        with gateway.client.responses.connect() as socket:
            socket.response.create(model=gateway.model, input="Hi")
            assert socket.recv().type == "response.created"
        await wait_until(lambda: count_connections(pid) == 0)

        assert gateway.respond("Hi").output_text == "Scripted reply."
        assert [line.get("outcome") for line in gateway.read_log()].count("cancelled") == 4
        assert gateway.get_gemini_pid() == pid


async def test_sixteen_conversations_run_concurrently_in_one_process(environment, gateway):
    pid = gateway.get_gemini_pid()
    barrier = threading.Barrier(16, timeout=60)

    def echo_request(request):
        barrier.wait()
        instructions = request.body["systemInstruction"]["parts"][0]["text"]
        return build_text_reply(instructions, ":", request.get_text("user"))

    def run_conversation(index):
        params = {"instructions": f"rule {index}", "previous_response_id": None}
        for turn in "abc":
            response = gateway.respond(f"{turn}{index}", **params)
            params["previous_response_id"] = response.id
        return response.output_text

    environment.model.fallback = echo_request
    with ThreadPoolExecutor(16) as threads:
        replies = list(threads.map(run_conversation, range(16)))

    assert replies == [f"rule {index}:a{index}\nb{index}\nc{index}" for index in range(16)]
    assert gateway.get_gemini_pid() == pid


async def test_a_gemini_crash_fails_only_the_running_request(environment, gateway):
    first = gateway.respond("First")
    environment.queue_paused_reply("Half")
    stream = gateway.respond("Second", previous_response_id=first.id, stream=True)

    await kill_process(gateway.get_gemini_pid())

    last = list(stream)[-1]
    assert (last.type, last.response.error.code) == ("response.failed", "server_error")
    assert gateway.respond("Third", previous_response_id=first.id).status == "completed"
    assert environment.get_last_request().get_text() == "First\nScripted reply.\nThird"
