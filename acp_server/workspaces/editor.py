"""A client's buffers, reached through `fs/*` under the client's own paths."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import anyio.to_thread

from acp_server.clock import Clock
from acp_server.errors import BrokerError
from acp_server.jsonrpc.connection import JsonRpcConnection
from acp_server.jsonrpc.errors import RpcError
from acp_server.protocol.content import Json, get_nested
from acp_server.workspaces.disk import StaleContentError

READ_METHOD = "fs/read_text_file"
WRITE_METHOD = "fs/write_text_file"

_TIMEOUT_SECONDS = 60


class NotOpenError(Exception):
    """The client has no buffer for the file, and leaves it to the disk."""


class Editor(NamedTuple):
    connection: JsonRpcConnection
    clock: Clock
    can_read: bool
    can_write: bool
    # The workspace's directories as this client names them.
    directories: tuple[str, ...]
    # Sent with each request. It has the session id, and any unknown fields of the agent's request.
    params: Json

    async def read_buffer(self, path: str) -> str:
        content = get_nested(await self._send_request(READ_METHOD, path), "content")
        if not isinstance(content, str):
            raise RpcError("the editor's response has no text")
        return content

    async def write_buffer(self, path: str, text: str) -> None:
        await self._send_request(WRITE_METHOD, path, content=text)

    async def _send_request(self, method: str, path: str, **fields: str) -> Any:
        path = await anyio.to_thread.run_sync(to_client_path, path, self.directories)
        with self.clock.move_on_after(_TIMEOUT_SECONDS):
            try:
                return await self.connection.send_request(
                    method, {**self.params, "path": path, **fields}
                )
            except RpcError as error:
                if get_nested(error.data, "isStale"):
                    raise StaleContentError from None
                if get_nested(error.data, "isNotOpen"):
                    raise NotOpenError from None
                detail = get_nested(error.data, "details") or error.data
                message = f"{error.message}: {detail}" if isinstance(detail, str) else error.message
                raise RpcError(message) from None
        raise BrokerError(f"the editor did not respond in {_TIMEOUT_SECONDS} s")


def to_client_path(real_path: str, directories: tuple[str, ...]) -> str:
    """Returns `real_path` below the first of `directories` that contains it. Reads the disk."""
    for directory in directories:
        real_directory = os.path.realpath(directory)
        if Path(real_path).is_relative_to(real_directory):
            return os.path.join(directory, os.path.relpath(real_path, real_directory))
    return real_path


def get_directories(open_params: Json) -> tuple[str, ...]:
    """Returns the directories of the request with which a client opened a session."""
    return (open_params["cwd"], *(open_params.get("additionalDirectories") or ()))
