import os
import sys

import click
lazy import anyio

from acp_clients.cli import is_id_prefix, no_daemon_option, open_client
from acp_clients.cli.session_options import (
    SessionCommand,
    SessionOptions,
    mode_option,
    model_option,
)
from acp_clients.sdk.history import find_session
from acp_server.protocol.content import omit_none
lazy from acp_clients.chat.app import ChatOptions, run_chat


@click.command("chat", cls=SessionCommand)
@click.argument("prompt", required=False)
@click.option(
    "--resume",
    metavar="[ID]",
    is_flag=False,
    flag_value="",
    help="Continue or join a session. Default ID: the directory's latest session.",
)
@model_option
@mode_option
@no_daemon_option
def command(
    prompt: str | None,
    resume: str | None,
    model: str | None,
    mode: str | None,
    session_options: SessionOptions,
) -> None:
    """Chat with Gemini in this terminal. Esc cancels a turn, and Ctrl-D exits."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("chat needs a terminal. For a script, use `gemini-broker exec`.")
    if resume and prompt is None and not is_id_prefix(resume):
        resume, prompt = "", resume
    broker_args = session_options.get_broker_args()
    with session_options.enter_directory(is_resuming=resume is not None):
        if resume is not None:
            with open_client(*broker_args) as client:
                session = find_session(client, resume)
            resume = session["sessionId"]
            if os.path.isdir(session["cwd"]):
                os.chdir(session["cwd"])
        directories = list(session_options.additional_directories)
        config_values = omit_none(model=model, mode=mode)
        anyio.run(run_chat, ChatOptions(broker_args, resume, prompt, config_values, directories))
