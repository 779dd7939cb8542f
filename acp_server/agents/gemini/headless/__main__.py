"""`python -m acp_server.agents.gemini.headless GEMINI_COMMAND...` serves one session on stdio."""

import sys
import threading
from typing import Any

from acp_server.agents.gemini.headless.run import HeadlessRun
from acp_server.jsonrpc.codec import decode, encode_line
from acp_server.jsonrpc.errors import MethodNotFoundError, RpcError, to_rpc_error
from acp_server.protocol.content import PROTOCOL_VERSION, Json

# A placeholder for the model in Gemini's settings, which is unknown until Gemini has started.
_CONFIGURED_MODEL = "auto"
# For an editor that opens the session later. A headless turn takes its mode from its restrictions.
_MODE_NAMES = {"default": "Default", "autoEdit": "Auto Edit", "yolo": "YOLO", "plan": "Plan"}
_MODES = {
    "availableModes": [{"id": mode_id, "name": name} for mode_id, name in _MODE_NAMES.items()],
    "currentModeId": "default",
}


class HeadlessAdapter:
    """Handles the same requests as the bridge."""

    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._model_flags: list[str] = []
        self._history = b""
        self._run: HeadlessRun | None = None

    def serve_stdio(self) -> None:
        for message in map(decode, sys.stdin.buffer):
            method, params = message.get("method"), message.get("params")
            if method == "session/prompt":
                self._history = self._run.history if self._run else self._history
                command = [*self._command, *self._model_flags]
                self._run = HeadlessRun(command, params, self._history, _send_notification)
                threading.Thread(target=_respond_to_prompt, args=(message["id"], self._run)).start()
            elif method == "session/cancel":
                self._cancel_run()
            elif "id" in message:
                try:
                    _send_message(id=message["id"], result=self._handle_request(method, params))
                except RpcError as error:
                    _send_message(id=message["id"], error=error.to_wire())
        self._cancel_run()

    def _handle_request(self, method: str, params: Json) -> Json:
        if method == "initialize":
            return {"protocolVersion": PROTOCOL_VERSION}
        if method in ("session/new", "session/load"):
            self._history = params["_meta"]["gemini"]["history"].encode()
            model = {"modelId": _CONFIGURED_MODEL, "name": _CONFIGURED_MODEL}
            models = {"availableModels": [model], "currentModelId": _CONFIGURED_MODEL}
            return {"sessionId": params["sessionId"], "models": models, "modes": _MODES}
        if method == "session/set_model":
            self._model_flags = [f"--model={params['modelId']}"]
        elif method not in ("session/set_mode", "session/close", "_gemini/chat_file"):
            raise MethodNotFoundError(method)
        return {}

    def _cancel_run(self) -> None:
        if self._run:
            self._run.cancel()


def _respond_to_prompt(request_id: int, run: HeadlessRun) -> None:
    try:
        _send_message(id=request_id, result=run.run_to_completion())
    except Exception as error:
        _send_message(id=request_id, error=to_rpc_error(error).to_wire())


def _send_notification(method: str, params: Json) -> None:
    _send_message(method=method, params=params)


def _send_message(**message: Any) -> None:
    sys.stdout.buffer.write(encode_line({"jsonrpc": "2.0", **message}))
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    HeadlessAdapter(sys.argv[1:]).serve_stdio()
