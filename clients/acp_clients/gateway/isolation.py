"""Keeps the files of the gateway's working directory from reaching Gemini."""

import os
from pathlib import Path

from acp_server import paths

_GEMINI_VARIABLES = {
    # No tool runs, and a container would have neither the user's network nor `.env` file.
    "GEMINI_SANDBOX": "false",
    # The directory is empty. Without trust, Gemini ignores most of ~/.gemini/.env.
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
    # Keeps Gemini's start-up from using a Google login. The bridge then signs in separately.
    "GEMINI_CLI_AUTH_OVERRIDE": "gemini-api-key",
}
_PATH_VARIABLES = ("GOOGLE_APPLICATION_CREDENTIALS", "NODE_EXTRA_CA_CERTS", "GEMINI_CLI_HOME")


def isolate_process() -> None:
    """Sets this process's directory and environment, in which the broker starts Gemini."""
    for name in _PATH_VARIABLES:
        if path := os.environ.get(name):
            os.environ[name] = os.path.abspath(path)
    directory = Path(paths.make_data_directory("gateway"))
    (directory / ".env").touch()  # Ends Gemini's search of the parent directories.
    os.chdir(directory)
    os.environ.update(_GEMINI_VARIABLES)
