"""A minimal ACP client, so that the benchmarks measure the agent."""

import os
import signal
import subprocess
import time

from acp_server.jsonrpc.codec import decode, encode_line


class LeanClient:
    def __init__(self, command, environment, cwd=None):
        self.start_time = time.perf_counter()
        self.first_text_at = None
        self.update_count = 0
        self.on_update = lambda message: None
        self._cwd = str(cwd or environment.project)
        self._next_id = 0
        self.process = subprocess.Popen(
            command,
            env=environment.env,
            cwd=self._cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.request("initialize", protocolVersion=1, clientCapabilities={})

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.stdin.close()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def request(self, method, **params):
        self._next_id += 1
        request = {"jsonrpc": "2.0", "id": self._next_id, "method": method, "params": params}
        self.process.stdin.write(encode_line(request))
        self.process.stdin.flush()
        for line in self.process.stdout:
            message = decode(line)
            if message.get("id") == self._next_id:
                assert "result" in message, message
                return message["result"]
            self.update_count += 1
            self.on_update(message)
            if self.first_text_at is None and b'"agent_message_chunk"' in line:
                self.first_text_at = time.perf_counter()
        raise ConnectionError(f"No response to {method}")

    def new_session(self):
        opened = self.request("session/new", cwd=self._cwd, mcpServers=[])
        self.last_model_id = opened["models"]["availableModels"][-1]["modelId"]
        return opened["sessionId"]

    def wait_for_updates(self, count):
        """Bare Gemini responds to a load before it has replayed the history."""
        while self.update_count < count:
            decode(self.process.stdout.readline())
            self.update_count += 1

    def load(self, session_id):
        return self.request("session/load", sessionId=session_id, cwd=self._cwd, mcpServers=[])

    def prompt(self, session_id, text="Hello"):
        return self.request(
            "session/prompt", sessionId=session_id, prompt=[{"type": "text", "text": text}]
        )
