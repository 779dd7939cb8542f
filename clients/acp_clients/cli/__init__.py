"""The command line interface. A command's module is imported when the command runs."""

import gc
import importlib
from typing import Any

import click

from acp_clients.display import sanitize_text
from acp_clients.sdk.client import Client
from acp_clients.sdk.connection import connect
from acp_server import __version__
from acp_server.errors import BrokerError
from acp_server.hello import NO_DAEMON

_COMMANDS = (
    "chat",
    "daemon",
    "demo",
    "doctor",
    "exec",
    "gateway",
    "hook",
    "login",
    "lsp",
    "models",
    "pane",
    "ps",
    "sessions",
    "setup",
    "worktree",
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        # The modules loaded so far are never freed, and scanning them would delay startup by 2 ms.
        gc.freeze()
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            if error.option_name not in ("-p", "--prompt", "-y", "--yolo"):
                raise
            raise click.UsageError(
                f"No such option: {error.option_name}. To run one turn, use "
                '`gemini-broker exec "PROMPT"`; `--auto high` approves every tool.',
                ctx,
            ) from None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokerError as error:
            raise click.ClickException(sanitize_text(error.message)) from None
        except BrokenPipeError:
            raise  # click exits silently on this error.
        except OSError as error:
            raise click.ClickException(sanitize_text(str(error))) from None


def _store_no_daemon_flag(ctx: click.Context, parameter: click.Parameter, is_set: bool) -> None:
    if is_set:
        ctx.meta["broker_args"] = [NO_DAEMON]


no_daemon_option = click.option(
    NO_DAEMON,
    is_flag=True,
    expose_value=False,
    callback=_store_no_daemon_flag,
    help="Run the broker inside this process.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def get_broker_args() -> list[str]:
    return list(click.get_current_context().meta.get("broker_args", []))


def is_id_prefix(text: str) -> bool:
    """Returns whether the value after `--resume` is a session ID rather than the prompt."""
    return not text.strip("0123456789abcdef-")


def open_client(*args: str) -> Client:
    """Connects to the broker with the flags `args`, named after the running command."""
    name = click.get_current_context().command_path
    return Client(connect([*get_broker_args(), *args]), name)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-v", "--version", message="%(version)s")
@no_daemon_option
def cli() -> None:
    """Gemini CLI for editors, with warm starts and durable, shared sessions.

    \b
    In an editor, replace `gemini --acp` with:
      gemini-broker --acp [--no-daemon] [Gemini's flags]
    """
