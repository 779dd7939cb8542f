"""A proxy that disconnects after each response, while Gemini's parser is paused."""

from http.server import BaseHTTPRequestHandler

import pytest

from acp_clients.demo.model import build_text_reply
from acp_server.jsonrpc.codec import encode
from tests.support.environment import write_file
from tests.support.loopback import serve_http

EVENT = b"data: %s\r\n\r\n" % encode(build_text_reply("All of it.")[0])
# Exactly what Node buffers for a reader, so that the last byte pauses the parser.
BODY = EVENT.replace(b"{", b"{" + b" " * (2**16 - len(EVENT)), 1)
DELAYED_READER = """
const closed = new Promise((resolve) => require("diagnostics_channel")
    .subscribe("undici:client:connected", ({ socket }) => socket.on("close", resolve)));
const original = fetch;
fetch = async (url, options) => {
    const response = await original(url, options);
    if (`${url}`.includes("streamGenerateContent")) await closed;
    return response;
};
"""


def serve_proxy(has_content_length):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            if has_content_length:
                self.send_header("Content-Length", str(len(BODY)))
            self.end_headers()
            self.wfile.write(BODY)

    return serve_http(Handler)


@pytest.mark.parametrize("has_content_length", [False, True])
async def test_the_reply_is_received_completely(environment, has_content_length):
    with serve_proxy(has_content_length) as server:
        environment.env |= {
            "GOOGLE_GEMINI_BASE_URL": server.origin,
            "GEMINI_MODEL": "gemini-2.5-pro",
            "NODE_OPTIONS": f"--require={write_file(environment.root / 'a.cjs', DELAYED_READER)}",
        }
        assert "this.paused" in environment.run("gemini", "-p", "Go").stderr

        session = await environment.start_session()
        assert (await session.prompt("Go"))["stopReason"] == "end_turn"
        assert session.get_agent_text() == "All of it."
