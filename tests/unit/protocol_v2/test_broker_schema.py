import re

import pytest
from jsonschema import Draft202012Validator

from tests.support import schema
from tests.support.programs import ROOT


def find_names(pattern):
    source = "".join(path.read_text() for path in (ROOT / "acp_server").rglob(pattern))
    return set(re.findall(r'"(_broker/\w+)"', source))


def test_the_schema_has_exactly_the_names_in_the_source():
    definitions = schema.load_definitions(schema.BROKER_SCHEMA)
    Draft202012Validator.check_schema({"$defs": definitions})
    published = {item.get("x-method") or item.get("x-update") for item in definitions.values()}
    # The bridge's requests to the daemon never reach a client.
    assert find_names("*.py") - find_names("*.mjs") == published - {None}


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("_broker/unknown", {}),
        ("_broker/turn", {"sessionId": "s", "state": "paused"}),
        ("session/update", {"sessionId": "s", "update": {"sessionUpdate": "_broker/rewound"}}),
        (
            "_broker/event",
            {
                "sessionId": "s",
                "update": {"sessionUpdate": "notice", "_meta": {"broker": {"x": 1}}},
            },
        ),
    ],
)
def test_an_invalid_extension_is_a_schema_error(method, params):
    assert schema.list_message_errors({"jsonrpc": "2.0", "method": method, "params": params}, None)
