"""The permission requests and forms that wait for the user's input, oldest first."""

from collections.abc import Callable
from contextlib import suppress

from acp_clients.chat.forms import Form
from acp_clients.chat.screen import Screen
from acp_clients.sdk.messages import build_permission_response
from acp_server.concurrency import Future
from acp_server.jsonrpc.errors import RpcError
from acp_server.protocol.content import Json, select_permission_option

_OPTION_ORDER = ("allow_once", "allow_always", "reject_once", "reject_always")
_OPTION_KINDS_BY_INPUT = {
    "y": "allow_once",
    "yes": "allow_once",
    "n": "reject_once",
    "no": "reject_once",
}


class UserRequests:
    def __init__(self, screen: Screen, on_change: Callable[[], None]) -> None:
        self.permissions: list[tuple[Json, Future[Json]]] = []
        self.forms: list[tuple[Form, Future[Json]]] = []
        self._screen = screen
        self._on_change = on_change

    @property
    def is_waiting(self) -> bool:
        return bool(self.permissions or self.forms)

    async def request_permission(self, params: Json) -> Json:
        self._screen.print_permission_request(params["toolCall"])
        options = sorted(params["options"], key=lambda item: _OPTION_ORDER.index(item["kind"]))
        return await self._wait_for_response(self.permissions, params | {"options": options})

    async def request_form(self, params: Json) -> Json:
        form = Form(params["requestedSchema"])
        if form.is_complete:
            return {"action": "decline"}
        self._screen.print_message(params["message"], "bold yellow")
        return await self._wait_for_response(self.forms, form)

    def submit_answer(self, text: str) -> None:
        """Only a form's optional field takes empty `text`."""
        if self.forms:
            form, response = self.forms[0]
            form.answer_question(text)
            if form.is_complete:
                self.forms.pop(0)
                response.resolve({"action": "accept", "content": form.content})
        elif text:
            request, response = self.permissions[0]
            response.resolve(self._parse_decision(request, text))

    def _parse_decision(self, request: Json, text: str) -> Json:
        """Text that selects no option rejects with that reason."""
        if text.isdecimal():
            if not 0 < int(text) <= len(request["options"]):
                raise RpcError(f"There is no option {text}.")
            return build_permission_response(request["options"][int(text) - 1]["optionId"])
        if kind := _OPTION_KINDS_BY_INPUT.get(text.lower()):
            return select_permission_option(request, kind)
        self._screen.print_message(f"Rejected: {text}")
        rejection = select_permission_option(request, "reject_once")
        return rejection | {"_meta": {"broker": {"reason": text}}}

    async def _wait_for_response[T](self, queue: list[tuple[T, Future[Json]]], request: T) -> Json:
        response = Future[Json]()
        queue.append((request, response))
        self._on_change()
        try:
            return await response.get_result()
        finally:
            with suppress(ValueError):
                queue.remove((request, response))
            self._on_change()
