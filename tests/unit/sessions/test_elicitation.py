"""Converts an agent's form for a client that supports only permission requests."""

from types import SimpleNamespace

from acp_server.sessions.elicitation import request_elicitation

FIELDS = {"size": {"type": "string", "enum": ["S", "M"]}, "gift": {"type": "boolean"}}
PARAMS = {
    "sessionId": "s",
    "mode": "form",
    "message": "Order",
    "requestedSchema": {"properties": {**FIELDS, "note": {"type": "string"}}},
}


def build_client(option_id, updates, unattended=None):
    async def send_request(method, params):
        return {"outcome": {"outcome": "selected", "optionId": option_id}}

    return SimpleNamespace(
        context=SimpleNamespace(has_capability=lambda *path: False, unattended=unattended),
        connection=SimpleNamespace(
            send_request=send_request,
            send_notification=lambda method, params: updates.append(params["update"]),
        ),
    )


async def test_a_form_without_a_tool_call_gets_one():
    updates = []
    response = await request_elicitation(PARAMS, build_client("1", updates))

    assert response == {"action": "accept", "content": {"size": "M", "gift": False}}
    assert [update["status"] for update in updates] == ["pending", "completed"]


async def test_an_unknown_option_an_unattended_client_and_a_url_return_none():
    assert await request_elicitation(PARAMS, build_client("9", [])) is None
    assert await request_elicitation(PARAMS, build_client("1", [], unattended=True)) is None
    assert await request_elicitation({**PARAMS, "mode": "url"}, build_client("1", [])) is None
