"""The gateway's access control and request log, and Gemini's isolation behind it."""

import json

import pytest

from tests.support.environment import wait_until, write_file
from tests.support.gateway import TOKEN, run_gateway

NO_KEY = {"GEMINI_API_KEY": None}


def get_error(gateway, *args, **kwargs):
    with gateway.send_raw_request(*args, **kwargs) as connection:
        response = connection.getresponse()
        return response.status, json.load(response)["error"]["code"]


async def test_user_and_project_configuration_is_ignored(environment):
    marker = environment.root / "ran"
    hook = [{"hooks": [{"type": "command", "command": f"touch {marker}"}]}]
    override = {"generateContentConfig": {"tools": [{"googleSearch": {}}], "temperature": 0.1}}
    environment.install_extension("one", {"GEMINI.md": "PRIVATE"})
    environment.install_program("docker", f"touch {marker}; exit 1")
    environment.set_gemini_settings(
        mcpServers={"mine": {"command": "touch", "args": [str(marker)]}},
        hooks=dict.fromkeys(("SessionStart", "BeforeAgent", "BeforeModel", "SessionEnd"), hook),
        tools={"sandbox": "docker"},
        modelConfigs={
            "customOverrides": [{"match": {"model": "chat-base"}, "modelConfig": override}]
        },
    )
    for directory in (environment.home, environment.gemini_home, environment.project):
        write_file(directory / "GEMINI.md", "PRIVATE")
    write_file(environment.project / ".env", "GEMINI_CLI_CUSTOM_HEADERS=x-project:1")
    write_file(environment.project / ".gemini" / "settings.json", "{invalid")
    secret = write_file(environment.home / "secret.txt", "PRIVATE")
    instructions = " Keep ${AvailableTools} and $GEMINI_API_KEY.\r\n"

    with run_gateway(environment, env={"GEMINI_SYSTEM_MD": str(secret)}) as gateway:
        for text in (f"Read @{secret}", "/help", "$init", "!ls", " é\u2028😀\0\n"):
            gateway.respond(text, instructions=instructions)
            body = environment.get_last_request().body
            body["systemInstruction"].pop("role", None)
            assert body == {
                "contents": [{"role": "user", "parts": [{"text": text}]}],
                "systemInstruction": {"parts": [{"text": instructions}]},
                "generationConfig": {"thinkingConfig": {"includeThoughts": True}},
            }

    assert "x-project" not in environment.get_last_request().headers
    assert not marker.exists()
    assert not list(environment.gemini_home.glob("tmp/*/chats/*"))
    assert environment.run_cli_json("sessions", "list", "--empty") == []


async def test_each_request_is_authorized_and_logged_without_content(environment, gateway):
    assert get_error(gateway, Authorization="Bearer wrong") == (401, "invalid_api_key")
    assert get_error(gateway, Host="example.com") == (403, "foreign_origin")
    assert get_error(gateway, Origin="http://example.com") == (403, "foreign_origin")
    assert get_error(gateway, path="/v1/PRIVATE") == (404, "unknown_url")
    assert get_error(gateway, Content_Length=str(2**30)) == (413, "request_too_large")
    assert get_error(gateway, b"{") == (400, "invalid_json")
    with pytest.raises(Exception, match="401"):
        gateway.client.with_options(api_key="wrong").responses.connect().enter()
    gateway.respond("PRIVATE", instructions="PRIVATE")

    await wait_until(lambda: len(gateway.read_log()) == 8)
    log = gateway.read_log()
    assert [line["status"] for line in log] == [
        *("401", "403", "403", "404", "413", "400", "401", "200")
    ]
    expected = {"route": "/v1/responses", "model": gateway.model, "outcome": "stop"}
    assert log[-1].items() >= (expected | {"input_tokens": "120", "output_tokens": "8"}).items()
    text = gateway.log_file.read_text() + environment.read_logs()
    for private in ("PRIVATE", "Scripted", TOKEN, environment.env["GEMINI_API_KEY"]):
        assert private not in text


async def test_google_login_is_refused_and_a_key_is_used_instead(environment):
    environment.set_gemini_settings(security={"auth": {"selectedType": "oauth-personal"}})
    credentials = write_file(environment.gemini_home / "oauth_creds.json", "{}")
    result = environment.run_cli("gateway", "--port=0", env=NO_KEY)
    assert (result.returncode, "Google's terms" in result.stderr) == (1, True)

    variables = "GEMINI_API_KEY=from-the-file\nGEMINI_API_KEY_AUTH_MECHANISM=bearer"
    write_file(environment.gemini_home / ".env", variables)
    with run_gateway(environment, env=NO_KEY) as gateway:
        gateway.respond("Hi")

    assert environment.get_last_request().headers["authorization"] == "Bearer from-the-file"
    assert credentials.read_text() == "{}"
    assert "oauth-personal" in (environment.gemini_home / "settings.json").read_text()


async def test_vertex_ai_is_used_if_selected(environment):
    environment.set_gemini_settings(security={"auth": {"selectedType": "vertex-ai"}})
    env = {"GOOGLE_API_KEY": "vertex-key", "GOOGLE_VERTEX_BASE_URL": environment.model.url}
    with run_gateway(environment, env=NO_KEY | env) as gateway:
        assert gateway.respond("Hi", model="auto").output_text == "Scripted reply."
    assert environment.get_last_request().headers["x-goog-api-key"] == "vertex-key"
