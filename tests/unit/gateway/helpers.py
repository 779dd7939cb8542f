"""Builds requests and runs the gateway's conversions without any process."""

from acp_clients.demo.api_rules import find_request_error
from acp_clients.gateway.gemini_request import build_gemini_request
from acp_clients.gateway.models import CallMetadata
from acp_clients.gateway.request_parser import parse_responses_request
from acp_clients.gateway.response_store import ResponseStore
from acp_clients.gateway.schemas import ResponsesInput, parse_object

MODEL = "gemini-3.8-flash"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"type": "function", "name": "weather", "parameters": CITY}
STRICT_FORMAT = {"format": {"type": "json_schema", "schema": CITY, "strict": True}}


def parse_body(body):
    items = ResponseStore().resolve_input(parse_object(body, ResponsesInput))
    return parse_responses_request(body, items)


def parse_request(input="Hi", **params):
    return parse_body({"model": MODEL, "input": input, **params})


def convert_request(request, metadata=None):
    """Returns Gemini's parameters for `request`, and asserts that the API would accept them."""
    metadata = metadata or {}
    params = build_gemini_request(request, lambda call_id: metadata.get(call_id, CallMetadata()))
    config = params["config"]
    body = {**config, "contents": params["contents"], "generationConfig": config}
    assert find_request_error(params["model"], body) is None
    return params


def build_message(role, content):
    return {"role": role, "content": content}


def build_call(call_id):
    return {"type": "function_call", "call_id": call_id, "name": "weather", "arguments": "{}"}


def build_result(call_id, output=None):
    return {"type": "function_call_output", "call_id": call_id, "output": output or call_id}
