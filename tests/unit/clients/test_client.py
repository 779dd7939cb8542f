import json
import socket

import pytest

from acp_clients.sdk.client import Client
from acp_server.jsonrpc.codec import encode_line
from acp_server.protocol.content import TURN_NOTIFICATION


def exchange_messages(incoming, use_client):
    """Runs `use_client` against the queued `incoming` messages, and returns what it sent."""
    client_socket, broker_socket = socket.socketpair()
    with broker_socket, broker_socket.makefile() as reader:
        broker_socket.sendall(b"".join(map(encode_line, incoming)))
        with Client(client_socket, "test") as client:
            use_client(client)
        return [json.loads(line) for line in reader]


def test_session_requests_carry_the_id_and_markers_arrive_as_updates():
    updates, marker = [], {"sessionId": "s", "state": "started", "promptId": "p"}

    def run_turn(client):
        client.on_update = updates.append
        assert client.open_session("new", "/project").send_prompt([], "p") == {
            "stopReason": "end_turn"
        }

    initialize, new, prompt = exchange_messages(
        [
            {"id": 2, "result": {"sessionId": "s"}},
            {"method": TURN_NOTIFICATION, "params": marker},
            {"id": 3, "result": {"stopReason": "end_turn"}},
        ],
        run_turn,
    )

    assert initialize["params"]["clientInfo"]["name"] == "test"
    assert new["params"] == {"cwd": "/project", "mcpServers": []}
    assert prompt["params"] == {
        "sessionId": "s",
        "prompt": [],
        "_meta": {"broker": {"promptId": "p"}},
    }
    assert updates == [{"sessionUpdate": TURN_NOTIFICATION, **marker}]


def test_interrupted_request_is_cancelled():
    def raise_interrupt(method, params):
        raise KeyboardInterrupt

    def send_request(client):
        client.on_notification = raise_interrupt
        with pytest.raises(KeyboardInterrupt):
            client.request("session/prompt")

    *_, request, cancel = exchange_messages([{"method": "_test", "params": {}}], send_request)

    assert (cancel["method"], cancel["params"]) == (
        "$/cancel_request",
        {"requestId": request["id"]},
    )
