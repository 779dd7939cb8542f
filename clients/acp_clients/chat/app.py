"""Runs the input prompt, the screen and the connection concurrently."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import anyio
from msgspec import Struct
from prompt_toolkit import PromptSession
from prompt_toolkit.patch_stdout import StdoutProxy

from acp_clients.chat.controller import ChatController
from acp_clients.chat.input import create_prompt_session
from acp_clients.chat.screen import Screen
from acp_clients.display import abbreviate_path
from acp_clients.sdk.async_client import open_async_client
from acp_clients.sdk.messages import build_directory_params
from acp_server.jsonrpc.errors import RpcError
from acp_server.protocol.content import Json

_CAPABILITIES: Json = {"elicitation": {"form": {}}}
_FRAME_INTERVAL_SECONDS = 0.04


class ChatOptions(Struct):
    broker_args: list[str]
    session_id: str | None
    first_prompt: str | None
    # Values by config option ID.
    config_values: dict[str, str]
    additional_directories: list[str]


async def run_chat(
    options: ChatOptions, report_state: Callable[[str], None] = lambda state: None
) -> None:
    """Runs the chat in the current directory until the user exits.

    `report_state` gets "idle", "working" or "waiting" after each change.
    """
    with StdoutProxy(sleep_between_writes=0.01, raw=True) as output:
        screen = Screen(output.write)
        screen.print_message(f"Chat in {abbreviate_path(os.getcwd())}. Type / for commands.\n")
        async with open_async_client(
            "chat", ["--acp", *options.broker_args], _CAPABILITIES
        ) as client:
            controller = ChatController(screen)
            await controller.open_session(
                client,
                "load" if options.session_id else "new",
                options.session_id,
                build_directory_params(options.additional_directories),
            )
            if options.session_id and options.first_prompt is None:
                await controller.print_environment_owner()
            for config_id, value in options.config_values.items():
                await controller.session.set_config_option(config_id, value)
            prompt = create_prompt_session(controller, screen)
            async with anyio.create_task_group() as tasks:
                # The first prompt starts first, so that the first reported state includes it.
                tasks.start_soon(controller.submit_line, options.first_prompt or "")
                tasks.start_soon(_run_redraw_loop, controller, screen, prompt, report_state)

                async def wait_for_quit() -> None:
                    await controller.exit_requested.wait()
                    tasks.cancel_scope.cancel()

                tasks.start_soon(wait_for_quit)

                async def read_lines() -> None:
                    with suppress(EOFError):
                        while True:
                            tasks.start_soon(controller.submit_line, await prompt.prompt_async())
                    tasks.cancel_scope.cancel()

                tasks.start_soon(read_lines)
                await client.closed.wait()
                tasks.cancel_scope.cancel()
            screen.write_control("\x1b]2;\a")
            resume_command = f"gemini-broker chat --resume {controller.session.id[:8]}"
            if client.closed.is_set():
                raise RpcError(
                    f"The broker disconnected. To continue the session: {resume_command}"
                )
            screen.print_message(f"To continue: {resume_command}")


async def _run_redraw_loop(
    controller: ChatController,
    screen: Screen,
    prompt: PromptSession[str],
    report_state: Callable[[str], None],
) -> None:
    reported, title = None, controller.session.info["_meta"]["broker"]["agent"]["title"]
    while True:
        await controller.changed.wait()
        controller.changed = anyio.Event()
        state = "working" if controller.is_busy else "idle"
        state = "waiting" if controller.requests.is_waiting else state
        if state != reported:
            reported = state
            report_state(state)
            screen.write_control(f"\x1b]2;{title}: {state}\a" + "\a" * (state == "waiting"))
        start_time = time.thread_time()
        screen.flush_completed_blocks()
        prompt.app.invalidate()
        await anyio.sleep(_FRAME_INTERVAL_SECONDS)
        # Limit rendering to a third of the CPU time, so that input stays responsive.
        await anyio.sleep(2 * (time.thread_time() - start_time))
