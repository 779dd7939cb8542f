from contextlib import suppress

from tests.support.editor import RpcErrorResponse
from tests.support.strategies import corrupt_each_value


async def test_corrupted_parameters_cause_no_unexpected_exception(faulty_environment):
    """An unexpected exception is logged with its traceback."""
    editor = await faulty_environment.start_editor(checks_schema=False)
    session = await editor.new_session()
    session_params = {"sessionId": session.id}
    server = {"name": "s", "command": "true", "args": [], "env": []}
    open_params = {"cwd": editor.cwd, "mcpServers": [server], "additionalDirectories": [editor.cwd]}
    blocks = [
        {"type": "resource_link", "uri": f"file://{editor.cwd}/a#L1", "name": "a"},
        {"type": "resource", "resource": {"uri": "a", "text": "b"}},
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        {"type": "text", "text": "Hi"},
    ]
    limits = {"level": "high", "enabledTools": None}
    valid_params = {
        "session/prompt": session_params
        | {"prompt": blocks, "_meta": {"broker": {"lingerSeconds": 1}}},
        "session/set_config_option": session_params | {"configId": "model", "value": "fake"},
        "session/set_title": session_params | {"title": "T"},
        "session/list": {"cwd": "/", "cursor": "1/a", "_meta": {"broker": {"query": "a"}}},
        "session/resume": session_params | open_params,
        "_broker/history": session_params,
        "_broker/live": {"subscribe": False},
        "authenticate": {
            "methodId": "gateway",
            "_meta": {"api-key": "k", "gateway": {"baseUrl": "u", "headers": {"a": "b"}}},
        },
        "initialize": {
            "protocolVersion": 1,
            "clientCapabilities": {"session": {"notices": {}}},
            "clientInfo": {"name": "n"},
            "_meta": {"broker": {"unattended": limits}},
        },
    }
    for method, params in valid_params.items():
        await editor.request(method, params)
        for corrupted in corrupt_each_value(params):
            if not isinstance(corrupted, dict):
                continue
            with suppress(RpcErrorResponse):
                await editor.request(method, corrupted)
                if method == "authenticate":
                    await editor.new_session()
    assert "Traceback" not in faulty_environment.read_logs()
