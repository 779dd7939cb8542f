"""Runs the user's `!command`, and keeps its output for the next prompt."""

import subprocess

import anyio

from acp_server import platforms
from acp_server.jsonrpc.errors import RpcError
from acp_server.protocol.content import Json, build_text_block

_MAX_OUTPUT_BYTES = 32 * 1024


class ShellRunner:
    def __init__(self) -> None:
        self._scope: anyio.CancelScope | None = None
        self._outputs: list[Json] = []

    @property
    def is_running(self) -> bool:
        return self._scope is not None

    def cancel_command(self) -> None:
        if self._scope:
            self._scope.cancel()

    def take_outputs(self) -> list[Json]:
        """Returns one content block for each command since the last call."""
        outputs, self._outputs = self._outputs, []
        return outputs

    async def run_command(self, command: str) -> str:
        """Returns the end of the output, and the exit code."""
        if self._scope:
            raise RpcError("Another !command is running.")
        self._scope, output = anyio.CancelScope(), b""
        try:
            async with await anyio.open_process(
                command, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, start_new_session=True
            ) as process:
                assert process.stdout
                try:
                    with self._scope:
                        async for data in process.stdout:
                            output = (output + data)[-_MAX_OUTPUT_BYTES:]
                        await process.wait()
                finally:
                    if process.returncode is None or self._scope.cancel_called:
                        platforms.stop_process_group(process.pid, force=True)
        finally:
            self._scope = None
        text = f"{output.decode(errors='replace').rstrip()}\nExit code: {process.returncode}"
        self._outputs.append(build_text_block(f"\n\nI ran `{command}`. Output:\n{text.lstrip()}"))
        return text.lstrip()
