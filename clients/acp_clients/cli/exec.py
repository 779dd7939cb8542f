import functools
import itertools
import os
import re
from typing import Any, NoReturn
lazy from pathlib import Path

import click

from acp_clients.cli import is_id_prefix, no_daemon_option
from acp_clients.cli.session_options import SessionCommand, SessionOptions, model_option
from acp_clients.exec import exit_status, outputs, prompt
from acp_clients.exec.events import EventEmitter
from acp_clients.exec.turn import LEVELS, TurnRunner
from acp_clients.sdk.client import Client
from acp_clients.sdk.connection import connect
from acp_clients.sdk.history import find_latest_session, find_session, resolve_session_id
from acp_clients.sdk.messages import build_directory_params
from acp_clients.sdk.session import Session
from acp_server.hello import NO_DAEMON
from acp_server.jsonrpc.errors import InvalidParamsError
from acp_server.redaction import OutputRedactor
lazy from acp_clients.exec.output_schema import OutputSchema

_OUTPUT_FLAG = re.compile(r"\0(?:-o\0?|--output-format[=\0])(json|stream-json)(?=\0)")
_MAX_TIMEOUT_SECONDS = 7 * 86400
# Flags of `gemini`, and their replacements.
_FLAG_HINTS = {
    **dict.fromkeys(("--yolo", "-y"), "--auto high"),
    **dict.fromkeys(("--prompt", "-p"), "the PROMPT argument"),
    "--approval-mode": "--auto low|medium|high",
    "--allowed-tools": "--allow RULE",
    "--include-directories": "--add-dir DIRECTORY",
    "--skip-trust": "--trust",
}


def _create_emitter(output_format: str) -> EventEmitter:
    return EventEmitter(OutputRedactor(os.environ), outputs.FORMATS[output_format]())


class _ExecCommand(SessionCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parses `args`, and reports usage errors in the requested JSON format, if any."""
        flags = args[: args.index("--")] if "--" in args else list(args)
        try:
            self._reject_flags_as_values(flags)
            try:
                return super().parse_args(ctx, args)
            except click.NoSuchOption as error:
                if hint := _FLAG_HINTS.get(error.option_name):
                    message = f"exec has no option {error.option_name}. Use {hint}."
                    raise click.UsageError(message, ctx) from None
                raise
        except click.UsageError as error:
            requested_formats = _OUTPUT_FLAG.findall("\0".join(["", *flags, ""]))
            if not requested_formats:
                raise
            ctx.exit(
                exit_status.run_and_report(
                    _create_emitter(requested_formats[-1]),
                    functools.partial(_raise_usage_error, error),
                )
            )

    def _reject_flags_as_values(self, flags: list[str]) -> None:
        options = [parameter for parameter in self.params if isinstance(parameter, click.Option)]
        value_flags = {*option.opts for option in options if not option.is_flag} - {"--resume"}
        for flag, value in itertools.pairwise(flags):
            if flag in value_flags and re.match(r"--?[A-Za-z]", value):
                raise click.UsageError(f"{flag} needs a value, and {value} is a flag.")


def _raise_usage_error(error: click.UsageError) -> NoReturn:
    raise InvalidParamsError(error.format_message())


def _parse_tool_names(
    ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> list[str] | None:
    return " ".join(values).replace(",", " ").split() if values else None


@click.command("exec", cls=_ExecCommand)
@click.argument("text", metavar="[PROMPT]", required=False)
@click.option("-f", "--file", metavar="PATH", help="Read the prompt from this file; - is stdin.")
@click.option(
    "--image", "images", metavar="PATH", multiple=True, help="Attach an image. Repeatable."
)
@model_option
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, _MAX_TIMEOUT_SECONDS, min_open=True),
    help="Cancel the turn after this time, and exit 4. Default: no limit.",
)
@click.option(
    "-o",
    "--output-format",
    type=click.Choice(list(outputs.FORMATS)),
    default="text",
    show_default=True,
    help="The reply alone, one JSON object, or one JSON event per line.",
)
@click.option(
    "-i",
    "--input-format",
    type=click.Choice(["text", "stream-json"]),
    default="text",
    show_default=True,
    help="The format of stdin or --file.",
)
@click.option(
    "--output-schema",
    metavar="FILE",
    help="Require a reply that matches this JSON Schema, or exit 4.",
)
@click.option(
    "--resume",
    metavar="[ID]",
    is_flag=False,
    flag_value="",
    help="Continue a session. Default ID: the directory's latest session.",
)
@click.option(
    "--continue", "latest", is_flag=True, help="Continue the directory's latest exec session."
)
@click.option("--ephemeral", is_flag=True, help="Delete the session when the run ends.")
@click.option("--fork", metavar="ID", help="Continue in a copy of a session.")
@click.option(
    "--auto",
    type=click.Choice(LEVELS),
    default="low",
    show_default=True,
    help="Approval level: low allows reads, medium also edits, high every tool.",
)
@click.option(
    "--allow",
    "allow_rules",
    metavar="RULE",
    multiple=True,
    help="Also allow TOOL, or commands that match 'run_shell_command(PREFIX)'. Repeatable.",
)
@click.option("--fail-on-denied", is_flag=True, help="Exit 5 if a tool call was denied.")
@click.option("--trust", is_flag=True, help="Trust the working directory for this run.")
@click.option(
    "--enabled-tools",
    metavar="A,B",
    multiple=True,
    callback=_parse_tool_names,
    help="Offer only these tools. Default: all.",
)
@click.option(
    "--disabled-tools",
    metavar="A,B",
    multiple=True,
    callback=_parse_tool_names,
    help="Never offer these tools.",
)
@click.option("--list-tools", is_flag=True, help="Print the available tools and exit.")
@click.option(
    "--backend",
    type=click.Choice(["acp", "headless"]),
    help="acp, the default, uses a warm Gemini; headless starts `gemini -p`.",
)
@no_daemon_option
def command(output_format: str, **options: Any) -> NoReturn:
    """Run one turn, for a script.

    Exits 0, or 1 on a crash, 2 for bad usage, 3 for an error from the provider, 4 if the turn is
    incomplete, 5 for --fail-on-denied and 130 if it is interrupted.
    """
    events = _create_emitter(output_format)
    raise SystemExit(exit_status.run_and_report(events, lambda: _run_exec(events, **options)))


def _run_exec(
    events: EventEmitter,
    *,
    text: str | None,
    file: str | None,
    images: tuple[str, ...],
    model: str | None,
    session_options: SessionOptions,
    output_schema: str | None,
    ephemeral: bool,
    allow_rules: tuple[str, ...],
    fail_on_denied: bool,
    timeout: float | None,
    input_format: str,
    resume: str | None,
    latest: bool,
    fork: str | None,
    auto: str,
    trust: bool,
    enabled_tools: list[str] | None,
    disabled_tools: list[str] | None,
    list_tools: bool,
    backend: str | None,
) -> None:
    exit_status.install_stop_handlers(timeout)
    if (resume is not None) + latest + (fork is not None) > 1:
        raise InvalidParamsError("Choose one of --resume, --continue and --fork.")
    if resume and text is None and not is_id_prefix(resume):
        resume, text = "", resume
    is_resuming = resume is not None or latest
    if ephemeral and is_resuming:
        raise InvalidParamsError("--ephemeral would delete the resumed session. Use --fork ID.")
    blocks = [] if list_tools else prompt.read_prompt(text, file, images, input_format)
    schema = None if output_schema is None else OutputSchema(output_schema)
    flags = session_options.get_broker_args()
    flags += [*["--skip-trust"] * trust, *[NO_DAEMON] * (backend == "headless")]
    unattended_options = {
        "level": auto,
        "backend": backend,
        "enabledTools": enabled_tools,
        "disabledTools": disabled_tools,
        "allowRules": allow_rules,
    }
    with (
        session_options.enter_directory(is_resuming=is_resuming),
        Client(connect(flags), "exec", {"unattended": unattended_options}) as client,
    ):
        if list_tools:
            events.emit("tools", tools=client.request("_broker/tools")["tools"])
            return
        session = _open_session(client, session_options, resume, fork, latest=latest)
        TurnRunner(client, session, auto, events).run(
            blocks,
            model,
            schema,
            is_new_session=not is_resuming,
            is_headless=backend == "headless",
            is_ephemeral=ephemeral,
        )
    if fail_on_denied and events.denied_count:
        message = f"Denied tool calls: {events.denied_count}."
        raise exit_status.RunStopped(exit_status.DENIED, message)


def _open_session(
    client: Client, options: SessionOptions, resume: str | None, fork: str | None, *, latest: bool
) -> Session[Any]:
    cwd, params = os.getcwd(), build_directory_params(options.additional_directories)
    if fork is not None:
        return client.open_session("fork", cwd, resolve_session_id(client, fork or None), params)
    if resume is None and not latest:
        return client.open_session("new", cwd, None, params)
    info = find_latest_session(client, "exec") if latest else find_session(client, resume)
    # A session in an unrelated directory is an error, which the broker reports.
    session_directory = Path(info["cwd"]).resolve()
    if session_directory.is_dir() and (
        Path(cwd).is_relative_to(session_directory) or session_directory.is_relative_to(cwd)
    ):
        cwd = info["cwd"]
    return client.open_session("resume", cwd, info["sessionId"], params)
