"""The scripted model rejects what Gemini's API rejects."""

import pytest

from acp_clients.demo.model import HttpError, ModelRequest, ScriptedModel

QUESTION = {"role": "user", "parts": [{"text": "Hi"}]}
CALL = {"role": "model", "parts": [{"functionCall": {"name": "f"}}]}
RESULT = {"role": "user", "parts": [{"functionResponse": {"name": "f"}}]}
TOOLS = [{"functionDeclarations": [{"name": "f"}]}]


def build_config(**config):
    return {"generationConfig": config}


@pytest.mark.parametrize(
    ("model", "fields", "expected_text"),
    [
        ("gemini-3.8-flash", build_config(thinkingConfig={"thinkingLevel": "MINIMAL"}), "level"),
        ("gemini-2.5-pro", build_config(thinkingConfig={"thinkingLevel": "LOW"}), "level"),
        ("gemini-2.5-pro", build_config(thinkingConfig={"thinkingBudget": 0}), "budget"),
        ("gemini-2.5-pro", build_config(presencePenalty=0.5), "Penalty"),
        (
            "gemini-2.5-pro",
            build_config(responseMimeType="application/json") | {"tools": TOOLS},
            "JSON",
        ),
        ("gemini-2.5-pro", {"tools": [{"functionDeclarations": [{"name": "1"}]}]}, "name"),
        ("gemini-2.5-pro", {"contents": [QUESTION, CALL, QUESTION]}, "each call"),
        ("gemini-3.8-flash", {"contents": [QUESTION, CALL, RESULT]}, "thought_signature"),
    ],
)
def test_invalid_request_is_rejected(model, fields, expected_text):
    with ScriptedModel() as scripted_model:
        reply = scripted_model.get_reply(ModelRequest(model, {}, {"contents": [QUESTION]} | fields))
    assert isinstance(reply, HttpError)
    assert (reply.status, expected_text in reply.message) == (400, True)
