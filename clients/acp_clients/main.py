"""The `gemini-broker` entry point. The stdio proxy starts without importing the CLI."""

import sys

from acp_server.hello import ACP_FLAGS
lazy from acp_clients import stdio_proxy
lazy from acp_clients.cli import cli


def main() -> None:
    args = sys.argv[1:]
    if args and args[0].startswith("-") and any(flag in args for flag in ACP_FLAGS):
        if "--help" in args:
            args = ["--help"]
        elif "--login" in args:  # ACP terminal authentication appends this flag.
            args = ["login", "--", *(arg for arg in args if arg not in ("--login", *ACP_FLAGS))]
        else:
            stdio_proxy.run_proxy(args)
    elif args[:1] == ["ps"]:
        # Status lines poll `ps`, which needs few of click's and psutil's imports.
        sys.set_lazy_imports("all")

    cli.main(args, prog_name="gemini-broker")
