"""The gateway through the official client, beside one `gemini -p` for each request."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from acp_clients.demo.model import build_text_reply, build_tool_reply
from tests.benchmarks.measure import (
    Row,
    compute_medians,
    create_environment,
    generate_chunk_texts,
    measure_milliseconds,
)
from tests.support.gateway import run_gateway

TOOLS = [{"type": "function", "name": "look", "parameters": {"type": "object"}}]
CONVERSATION_COUNT = 16


def measure_when_idle(action, *args, **params):
    time.sleep(0.3)
    return measure_milliseconds(action, *args, **params)


def benchmark_gateway():
    with create_environment() as environment, run_gateway(environment) as api:
        instructions = (f"Follow rule {index}." for index in itertools.count())
        pid = api.get_gemini_pid()

        def measure_request(input, **params):
            return measure_when_idle(api.respond, input, **params)

        def measure_round_trip(output):
            environment.model.enqueue_replies(build_tool_reply("look"))
            response = api.respond("Look", tools=TOOLS)
            call_id = response.output[0].call_id
            result = {"type": "function_call_output", "call_id": call_id, "output": output}
            return measure_request([result], previous_response_id=response.id, tools=TOOLS)

        def measure_history(count):
            roles = itertools.cycle(("user", "assistant"))
            text = "".join(generate_chunk_texts(40))
            return measure_request(
                [{"role": next(roles), "content": text} for _ in range(count + 1)]
            )

        def measure_stream(count):
            environment.model.enqueue_replies(build_text_reply(*generate_chunk_texts(count)))
            events = []
            elapsed = measure_when_idle(lambda: events.extend(api.respond("Hello", stream=True)))
            assert len(events) > count
            return elapsed

        def run_conversations():
            rules = list(itertools.islice(instructions, CONVERSATION_COUNT))
            with ThreadPoolExecutor(CONVERSATION_COUNT) as threads:
                list(threads.map(lambda rule: api.respond("Hello", instructions=rule), rules))

        def measure_bare(reply):
            environment.model.enqueue_replies(reply)
            return measure_when_idle(environment.run, "gemini", "-p", "Hello", "-m", api.model)

        measures = {
            "bare": lambda: measure_bare(build_text_reply("Short")),
            "bare_stream": lambda: measure_bare(build_text_reply(*generate_chunk_texts(5000))),
            "new": lambda: measure_request("Hello"),
            "follow_up": lambda: measure_request("More", previous_response_id=api.respond("Hi").id),
            "round_trip": lambda: measure_round_trip("Seen"),
            "instructions": lambda: measure_request("Hello", instructions=next(instructions)),
            "concurrent": lambda: measure_when_idle(run_conversations),
            "stream": lambda: measure_stream(5000),
            "short_history": lambda: measure_history(100),
            "long_history": lambda: measure_history(1000),
            "large_result": lambda: measure_round_trip("x" * 10_000_000),
        }
        times = dict(zip(measures, compute_medians(7, *measures.values()), strict=True))
        assert api.get_gemini_pid() == pid
    yield Row("Gateway, a new conversation", times["new"], times["bare"], target=10)
    yield Row("Gateway, a follow-up", times["follow_up"], times["bare"], target=10)
    yield Row("Gateway, a tool round trip", times["round_trip"], times["bare"], target=10)
    yield Row("Gateway, new instructions", times["instructions"], times["bare"], target=20)
    yield Row("Gateway, 16 different instructions at once, in one process", times["concurrent"])
    yield Row("Gateway, a stream of 5,000 chunks", times["stream"], times["bare_stream"])
    yield Row("Gateway, a new history of 100 messages", times["short_history"])
    yield Row("Gateway, a new history of 1,000 messages", times["long_history"])
    yield Row("Gateway, a tool result of 10 MB", times["large_result"])
