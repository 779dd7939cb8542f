import json

import pytest

from tests.support.editor import expect_error

INITIALIZE = {"jsonrpc": "2.0", "method": "initialize", "params": {"protocolVersion": 1}}


def wait_for_responses(editor, request_id):
    return editor.wait_for(
        lambda: [message for message in editor.received if message.get("id", 0) == request_id]
    )


async def test_an_invalid_line_gets_its_error_code_and_the_connection_stays_open(
    faulty_environment,
):
    editor = await faulty_environment.start_editor()
    cases = [
        (b"{broken", None, -32700),
        (b'{"a": NaN}', None, -32700),
        (b"\xff\xfe", None, -32700),
        (b"[" * 100_000, None, -32700),
        (b"[]", None, -32600),
        (b"42", None, -32600),
        (b'{"jsonrpc": "1.0", "id": "a", "method": "initialize"}', "a", -32600),
        (b'{"jsonrpc": "2.0", "id": "b"}', "b", -32600),
        (b'{"jsonrpc": "2.0", "id": "c", "method": 5}', "c", -32600),
        (b'{"jsonrpc": "2.0", "id": {}, "method": "initialize"}', None, -32600),
        (b'{"jsonrpc": "2.0", "id": "d", "method": "session/dance"}', "d", -32601),
        (b'{"jsonrpc": "2.0", "id": "e", "method": "_broker/dance"}', "e", -32601),
        (b'{"jsonrpc": "2.0", "id": "f", "method": "initialize", "params": []}', "f", -32602),
    ]
    for line, request_id, code in cases:
        editor.received.clear()
        await editor.send_bytes(line + b"\n")
        [response] = await wait_for_responses(editor, request_id)
        assert response["error"]["code"] == code, line[:80]
    assert await (await editor.new_session()).prompt("hello")


async def test_errors_name_the_invalid_parameter(faulty_environment):
    session = await faulty_environment.start_session()
    setup_params = {"cwd": str(faulty_environment.project), "mcpServers": []}
    session_params = {"sessionId": session.id}
    cases = [
        ("initialize", {}, -32602, "protocolVersion"),
        ("session/new", {"mcpServers": []}, -32602, "cwd"),
        ("session/new", {**setup_params, "cwd": "relative"}, -32602, "absolute"),
        (
            "session/new",
            {**setup_params, "cwd": "/no/such/directory"},
            -32602,
            "/no/such/directory",
        ),
        ("session/new", {**setup_params, "cwd": "/tmp\0"}, -32602, "absolute"),
        (
            "session/new",
            {**setup_params, "mcpServers": [{"name": "x"}]},
            -32602,
            "mcpServers[0].command",
        ),
        (
            "session/new",
            {**setup_params, "additionalDirectories": ["x"]},
            -32602,
            "additionalDirectories",
        ),
        ("session/prompt", {**session_params, "prompt": "text"}, -32602, "prompt"),
        ("session/prompt", {**session_params, "prompt": []}, -32602, "at least one"),
        (
            "session/prompt",
            {**session_params, "prompt": [{"type": "image"}]},
            -32602,
            "prompt[0].data",
        ),
        (
            "session/prompt",
            {**session_params, "prompt": [{"type": "resource", "resource": {}}]},
            -32602,
            "resource.uri",
        ),
        (
            "session/prompt",
            {"sessionId": "nope", "prompt": [{"type": "text", "text": "x"}]},
            -32002,
            "nope",
        ),
        ("session/set_mode", {"sessionId": "nope", "modeId": "default"}, -32002, "nope"),
        (
            "session/set_config_option",
            {**session_params, "configId": "colour", "value": "x"},
            -32602,
            "colour",
        ),
        ("session/load", {**setup_params, "sessionId": "../../etc"}, -32002, "no session"),
        ("session/close", {"sessionId": 7}, -32602, "sessionId"),
        ("session/list", {"cursor": "junk"}, -32602, "cursor"),
    ]
    for method, params, code, expected_text in cases:
        error = await expect_error(session.editor.request(method, params))
        assert (error.code, expected_text in error.message) == (code, True), (method, error)


async def test_crlf_blank_lines_a_bom_string_ids_and_split_writes_work(faulty_environment):
    editor = await faulty_environment.start_editor(initialize=False)
    data = (
        b"\xef\xbb\xbf"
        + json.dumps({**INITIALIZE, "id": "é-1"}, ensure_ascii=False).encode()
        + b"\r\n\r\n \n"
    )
    for byte in data:
        await editor.send_bytes(bytes([byte]))
    [response] = await wait_for_responses(editor, "é-1")
    assert response["result"]["protocolVersion"] == 1
    assert len(editor.received) == 1


@pytest.mark.parametrize("flags", [["--acp"], ["--experimental-acp", "--no-daemon"]])
def test_piped_requests_get_responses_after_stdin_closes(environment, flags):
    new_session_request = {
        "jsonrpc": "2.0",
        "id": 2,
        "method": "session/new",
        "params": {"cwd": str(environment.project), "mcpServers": []},
    }
    result = environment.run_cli(
        *flags, stdin=f"{json.dumps({**INITIALIZE, 'id': 1})}\n{json.dumps(new_session_request)}"
    )
    first, second = map(json.loads, result.stdout.splitlines())
    assert (result.returncode, first["id"], "sessionId" in second["result"]) == (0, 1, True)


async def test_20_mb_round_trips_and_a_partial_line_over_64_mb_is_rejected(faulty_environment):
    session = await faulty_environment.start_session()
    large_prompt = "echo " + "x" * 20 * 2**20
    await session.prompt(large_prompt)
    assert session.get_agent_text() == large_prompt

    editor = session.editor
    await editor.send_bytes(
        b'{"jsonrpc":"2.0","id":"big","method":"session/prompt","params":"' + b"x" * 65 * 2**20
    )
    [response] = await wait_for_responses(editor, "big")
    assert response["error"] == {"code": -32600, "message": "A message is over the limit of 64 MB."}
    await editor.send_bytes(b'the rest"}\n')
    assert (await session.prompt("still here"))["stopReason"] == "end_turn"


async def test_a_lone_surrogate_round_trips_through_the_agent_and_the_store(faulty_environment):
    session = await faulty_environment.start_session()
    await session.prompt("echo \ud83d")
    again = await (await faulty_environment.start_editor()).open_session(session.id)
    assert session.get_agent_text() == again.get_agent_text() == "echo \ud83d"
