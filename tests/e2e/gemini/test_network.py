"""Credentials and certificates from `.env` files, and errors that name their cause."""

import json
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from acp_clients.demo.model import build_text_reply
from acp_server.jsonrpc.codec import encode
from tests.support.editor import expect_error
from tests.support.environment import write_file

FAILING_DNS = """
require("node:dns").lookup = (host, options, callback) =>
    callback(Object.assign(new Error(`getaddrinfo ENOTFOUND ${host}`), { code: "ENOTFOUND" }));
"""


class ReplyHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"data: %s\r\n\r\n" % encode(build_text_reply("Over TLS.")[0]))


@pytest.fixture(autouse=True)
def configure_gemini(environment):
    environment.env["METADATA_SERVER_DETECTION"] = "none"  # Vertex must not look for Google Cloud.
    environment.set_gemini_settings(general={"maxAttempts": 1}, model={"name": "gemini-2.5-pro"})


@pytest.fixture
def certificate(environment):
    """Serves the model's API over TLS, and returns the file of the self-signed certificate."""
    certificate, key = environment.root / "certificate.pem", environment.root / "key.pem"
    environment.run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate),
    ).check_returncode()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), ReplyHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        environment.env["GOOGLE_GEMINI_BASE_URL"] = f"https://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield certificate
        server.shutdown()


@pytest.fixture
def refusing_url():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.parametrize("condition", ["untrusted", "project .env", "empty variable"])
async def test_a_key_in_the_users_env_file_works(environment, condition):
    write_file(environment.gemini_home / ".env", "GEMINI_API_KEY=key-from-file\n")
    if condition == "untrusted":
        environment.remove_trust_rules()
    elif condition == "project .env":
        write_file(environment.project / ".env", "DATABASE=local\n")
    key = "" if condition == "empty variable" else None
    session = await environment.start_session(env={"GEMINI_API_KEY": key})

    await session.prompt("Hi")

    assert environment.get_last_request().headers["x-goog-api-key"] == "key-from-file"


async def test_a_certificate_error_is_named_and_the_env_file_fixes_it(environment, certificate):
    environment.remove_trust_rules()
    editor = await environment.start_editor()
    error = await expect_error((await editor.new_session()).prompt("Hi"))
    assert "NODE_EXTRA_CA_CERTS" in error.message

    write_file(environment.gemini_home / ".env", f"NODE_EXTRA_CA_CERTS={certificate}\n")
    session = await editor.new_session()
    await session.prompt("Hi")

    assert session.get_agent_text() == "Over TLS."


@pytest.mark.parametrize("backend", ["acp", "headless"])
@pytest.mark.parametrize("cause", ["proxy", "DNS"])
async def test_a_network_error_names_its_cause(environment, refusing_url, backend, cause):
    # No lookup leaves the process, also if the proxy were ignored.
    preload = write_file(environment.root / "dns.cjs", FAILING_DNS)
    env = {"NODE_OPTIONS": f"--require={preload}", "GOOGLE_GEMINI_BASE_URL": "https://api.invalid"}
    if cause == "proxy":
        env["HTTPS_PROXY"] = refusing_url

    process = environment.run_cli("exec", "Hi", "--backend", backend, env=env)

    assert process.returncode == 3
    assert cause in process.stderr.splitlines()[-1]


@pytest.mark.parametrize("backend", ["acp", "headless"])
async def test_an_oversized_prompt_is_reported(environment, backend):
    process = environment.run_cli("exec", "--backend", backend, stdin="word " * 1_200_000)

    assert (process.returncode, "prompt is too large" in process.stderr) == (3, True), (
        process.stderr
    )
    assert not environment.model.requests


@pytest.mark.parametrize("backend", ["acp", "headless"])
async def test_token_totals_include_thoughts(environment, backend):
    [chunk] = build_text_reply("Done.")
    counts = {"promptTokenCount": 100, "candidatesTokenCount": 10, "thoughtsTokenCount": 50}
    environment.model.enqueue_replies(
        [{**chunk, "usageMetadata": {**counts, "totalTokenCount": 160}}]
    )

    process = environment.run_cli("exec", "Hi", "--backend", backend, "-o", "json")

    assert json.loads(process.stdout)["usage"]["totalTokens"] == 160


async def test_vertex_accepts_the_project_id_variable(environment):
    environment.set_gemini_settings(security={"auth": {"selectedType": "vertex-ai"}})
    env = {"GEMINI_API_KEY": None, "GOOGLE_CLOUD_LOCATION": "global"}

    for project, state in ((None, "unauthenticated"), ("my-project", "authenticated")):
        editor = await environment.start_editor(env={**env, "GOOGLE_CLOUD_PROJECT_ID": project})
        assert (await editor.request("auth/status"))["state"] == state


@pytest.mark.parametrize("method", ["vertex-ai", "gateway"])
async def test_a_truncated_reply_is_detected_with_other_sign_in_methods(environment, method):
    environment.set_gemini_settings(security={"auth": {"selectedType": method}})
    env = {"GOOGLE_API_KEY": "vertex-key", "GOOGLE_VERTEX_BASE_URL": environment.model.url}
    environment.model.enqueue_replies(build_text_reply("Part", finish="MAX_TOKENS"))
    session = await environment.start_session(env=env)

    assert (await session.prompt("Hi"))["stopReason"] == "max_tokens"
    assert "--record-responses" not in str(psutil.Process(session.pid).cmdline())
