"""The options that `chat`, `exec` and `pane spawn` share."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import click

from acp_clients.cli import get_broker_args
from acp_server.jsonrpc.errors import INVALID_PARAMS, InvalidParamsError, RpcError
lazy from acp_clients import worktrees

_DIRECTORY = click.Path(exists=True, file_okay=False, resolve_path=True)
_OPTIONS = (
    click.Option(
        ["-C", "--cwd"], type=_DIRECTORY, help="The working directory. Default: the current one."
    ),
    click.Option(
        ["--add-dir", "additional_directories"],
        type=_DIRECTORY,
        multiple=True,
        help="Add a directory to the workspace. Repeatable.",
    ),
    click.Option(
        ["--worktree", "use_worktree"],
        is_flag=True,
        help="Work in a new git worktree and branch. See `gemini-broker worktree`.",
    ),
    click.Option(
        ["--agent"],
        help="An agent's name or command line. Default: the setting `agent`, or gemini.",
    ),
)

model_option: Callable[[Any], Any] = click.option(
    "-m", "--model", help="The model ID; see `gemini-broker models`. Default: Gemini's setting."
)
mode_option: Callable[[Any], Any] = click.option(
    "--mode", help="The approval mode: default, autoEdit, yolo or plan. Default: Gemini's setting."
)


class SessionOptions(NamedTuple):
    cwd: str | None
    additional_directories: tuple[str, ...]
    use_worktree: bool
    agent: str | None
    agent_flags: list[str]

    def get_broker_args(self) -> list[str]:
        agent_args = [f"--agent={self.agent}"] if self.agent else []
        return [*get_broker_args(), *agent_args, *self.agent_flags]

    @contextmanager
    def enter_directory(self, *, is_resuming: bool) -> Iterator[None]:
        """Changes to `cwd` or a new worktree. A usage error removes the worktree again."""
        os.chdir(self.cwd or ".")
        if not self.use_worktree:
            yield
            return
        if is_resuming:
            raise InvalidParamsError("--worktree needs a new session. Remove the resume option.")
        worktree = worktrees.create_worktree(os.getcwd())
        print(f"Worktree {worktree.name}: {worktree.cwd}", file=sys.stderr)
        os.chdir(worktree.cwd)
        try:
            yield
        except RpcError as error:
            if error.code == INVALID_PARAMS and not worktree.has_unapplied_changes():
                os.chdir(worktree.project)
                worktree.remove()
            raise


class SessionCommand(click.Command):
    """Adds the shared options, and passes them to the callback as `session_options`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += _OPTIONS

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- GEMINI_FLAGS]"]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """After `--`, the arguments are Gemini's if the first is a flag, and else the prompt."""
        agent_flags = []
        if "--" in args:
            index = args.index("--")
            first = "".join(args[index + 1 : index + 2]).partition("=")[0]
            if first.startswith("-") and first.lstrip("-").replace("-", "").isalnum():
                args, agent_flags = args[:index], args[index + 1 :]
        ctx.allow_extra_args = True
        if super().parse_args(ctx, args):
            raise click.UsageError('The prompt must be one argument. Quote it: "fix the bug".', ctx)
        values = [ctx.params.pop(name) for name in SessionOptions._fields[:-1]]
        ctx.params["session_options"] = SessionOptions._make([*values, agent_flags])
        return []
