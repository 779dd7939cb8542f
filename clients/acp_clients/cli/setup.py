import json
import os
import sys
from pathlib import Path

import click

from acp_clients.sdk.client import Client
from acp_clients.sdk.connection import connect
from acp_server import paths
from acp_server.hello import NO_DAEMON
from acp_server.jsonrpc.errors import RpcError
from acp_server.settings import load_settings

# The template file and settings location of each editor.
_EDITORS = {
    "zed": ("zed.json", "Zed's settings.json"),
    "neovim": ("neovim.lua", "init.lua"),
    "emacs": ("emacs.el", "init.el, for agent-shell"),
    "jetbrains": ("jetbrains.json", "~/.jetbrains/acp.json"),
    "acpx": ("acpx.json", "~/.acpx/config.json"),
    "codex": ("codex.toml", "the top of ~/.codex/config.toml"),
    "helix": ("helix.toml", "~/.config/helix/languages.toml"),
}
_PACKAGE_DIRECTORY = Path(__file__).parents[1]


@click.command("setup")
@click.argument("editor", type=click.Choice(list(_EDITORS)))
def command(editor: str) -> None:
    """Print an editor's settings for this installation. It does not apply them."""
    template_name, settings_location = _EDITORS[editor]
    # The templates are inside the package in a wheel, and beside it in a checkout.
    template_directory = next(
        directory / "editors"
        for directory in (_PACKAGE_DIRECTORY, _PACKAGE_DIRECTORY.parent)
        if (directory / "editors").is_dir()
    )
    template = (template_directory / template_name).read_text()
    text = template.replace('"GEMINI_BROKER"', _quote_string(os.path.abspath(sys.argv[0])))
    if '"--acp"' in template and (gemini := _find_usable_gemini()):
        # An editor that a desktop starts does not have the shell's PATH.
        separator = " " if editor == "emacs" else ", "
        text = text.replace('"--acp"', f'"--acp"{separator}{_quote_string(f"--gemini={gemini}")}')
    click.echo(f"Add this to {settings_location}:\n", err=True)
    click.echo(text, nl=False)


def _quote_string(text: str) -> str:
    """Returns a JSON string literal, which is also valid in Lua, Lisp and TOML."""
    return json.dumps(text, ensure_ascii=False)


def _find_usable_gemini() -> str | None:
    """Returns the `gemini` on PATH, unless it is incompatible or config.toml names another."""
    settings, _ = load_settings({})
    path = paths.find_gemini_executable(os.environ.get("PATH", os.defpath))
    if settings.gemini or settings.agent or path is None:
        return None
    with Client(connect([NO_DAEMON, f"--gemini={path}"]), "gemini-broker setup") as client:
        try:
            client.request("_broker/agent_command")
        except RpcError:
            return None  # Without the flag, the broker installs the tested version.
    return path
