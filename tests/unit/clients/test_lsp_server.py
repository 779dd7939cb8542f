import subprocess
import sys

SCRIPT = """
import sys
from pygls.io_ import StdoutWriter
from acp_clients.lsp.server import create_server

server = create_server([])
server.protocol.set_writer(StdoutWriter(sys.stdout.buffer))
server.protocol.writer.close()
server.window.show_message("After the exit notification")
"""


def test_a_message_after_exit_is_attempted_once():
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=60, check=True
    )
    assert result.stderr.count("Error sending data") == 1
