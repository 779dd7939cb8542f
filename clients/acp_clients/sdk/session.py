"""The session requests, defined once for the blocking and the asynchronous client."""

import os
from typing import Literal, Protocol

from acp_server.protocol.content import TURN_NOTIFICATION, Json, get_nested

type OpenMode = Literal["new", "load", "resume", "fork"]


class RequestSender[ResultT](Protocol):
    def request(self, method: str, params: Json, /) -> ResultT: ...

    def notify(self, method: str, params: Json, /) -> None: ...


class Session[ResultT]:
    """An open session. Each request returns its result, or an awaitable with `AsyncClient`.

    `info` is the parameters that opened the session, updated with the response.
    """

    def __init__(self, sender: RequestSender[ResultT], info: Json) -> None:
        self.id: str = info["sessionId"]
        self.info = info
        self._sender = sender

    @property
    def initial_model_id(self) -> str | None:
        model_id: str | None = get_nested(self.info, "models", "currentModelId")
        return model_id

    @property
    def initial_mode_id(self) -> str | None:
        mode_id: str | None = get_nested(self.info, "modes", "currentModeId")
        return mode_id

    def send_prompt(self, blocks: list[Json], prompt_id: str | None = None) -> ResultT:
        """Runs a turn. The turn's start marker carries `prompt_id`."""
        meta = {"_meta": {"broker": {"promptId": prompt_id}}} if prompt_id else {}
        return self._request("session/prompt", prompt=blocks, **meta)

    def cancel_turn(self) -> None:
        self._sender.notify("session/cancel", {"sessionId": self.id})

    def set_config_option(self, config_id: str, value: str) -> ResultT:
        return self._request("session/set_config_option", configId=config_id, value=value)

    def set_model(self, model_id: str) -> ResultT:
        return self._request("session/set_model", modelId=model_id)

    def set_mode(self, mode_id: str) -> ResultT:
        return self._request("session/set_mode", modeId=mode_id)

    def close(self) -> ResultT:
        """Detaches from the session. The response arrives after its tools have stopped."""
        return self._request("session/close")

    def delete(self) -> ResultT:
        return self._request("session/delete")

    def _request(self, method: str, **params: object) -> ResultT:
        return self._sender.request(method, {"sessionId": self.id, **params})


class PromptTracker:
    """Distinguishes one prompt's turn from other clients' turns in a shared session."""

    def __init__(self) -> None:
        self.prompt_id = generate_prompt_id()
        self.is_running = False

    def track_update(self, update: Json) -> bool:
        """Follows the turn markers. Returns whether `update` is content of this prompt's turn."""
        if update["sessionUpdate"] != TURN_NOTIFICATION:
            return self.is_running
        self.is_running = update["state"] == "started" and update.get("promptId") == self.prompt_id
        return False


def generate_prompt_id() -> str:
    return os.urandom(8).hex()
