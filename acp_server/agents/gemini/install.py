"""Installs the tested Gemini CLI into the broker's data directory."""

import os
import subprocess
import tempfile

import anyio

from acp_server import paths, platforms
from acp_server.agents.gemini import locate
from acp_server.agents.gemini.locate import (
    INSTALL_COMMAND,
    PACKAGE,
    TESTED_VERSION,
    Binary,
    SetupError,
)
from acp_server.client_context import ClientContext
from acp_server.redaction import Redactor

_TIMEOUT_SECONDS = 600
_REPORT_INTERVAL_SECONDS = 3


class Installer:
    def __init__(self) -> None:
        self._lock = anyio.Lock()

    async def get_own_copy(self, context: ClientContext) -> Binary:
        """Returns the broker's copy of the tested version, which is installed if it is missing."""
        if binary := locate.find_own_copy(context):
            return binary
        if not context.settings.auto_install:
            message = "Gemini CLI is not on PATH, and the setting auto_install is off."
            raise SetupError(f"{message} Install it: {INSTALL_COMMAND}", "gemini")
        npm = platforms.find_executable("npm", context.env.get("PATH"))
        if npm is None:
            message = "Gemini CLI is not installed, and there is no npm on PATH to install it with."
            raise SetupError(f"{message} {locate.NODE_HINT}", "node")
        failure = None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_report_progress, context)
            async with self._lock:
                if locate.find_own_copy(context) is None:
                    failure = await _run_npm_install(npm, context)
            tasks.cancel_scope.cancel()
        binary = locate.find_own_copy(context)
        if binary is None:
            message = f"Gemini CLI could not be installed. Install it manually: {INSTALL_COMMAND}"
            raise SetupError(f"{message}\n{failure}", "gemini")
        context.report_progress(f"Installed Gemini CLI {TESTED_VERSION}.")
        return binary


async def _report_progress(context: ClientContext) -> None:
    context.report_progress(
        f"Installing Gemini CLI {TESTED_VERSION} into {locate.get_own_copy_directory()}"
    )
    started_at = anyio.current_time()
    while True:
        await anyio.sleep(_REPORT_INTERVAL_SECONDS)
        context.report_progress(
            f"Still installing Gemini CLI ({anyio.current_time() - started_at:.0f} s)"
        )


async def _run_npm_install(npm: str, context: ClientContext) -> str | None:
    """Returns the cause of a failure. Only a complete copy is moved to the final directory."""
    with tempfile.TemporaryDirectory(dir=paths.make_data_directory("gemini")) as parent:
        staging = os.path.join(parent, "copy")
        os.mkdir(staging)
        command = [npm, "install", "--prefix", staging, "--ignore-scripts", "--no-audit"]
        command += ["--no-fund", "--no-update-notifier", f"{PACKAGE}@{TESTED_VERSION}"]
        try:
            with anyio.fail_after(_TIMEOUT_SECONDS):
                process = await anyio.run_process(
                    command, stdin=subprocess.DEVNULL, cwd=staging, env=context.env, check=False
                )
            if process.returncode:
                return Redactor(context.env).redact_text(process.stderr.decode(errors="replace"))[
                    -1500:
                ]
            os.rename(staging, locate.get_own_copy_directory())
        except TimeoutError:
            return f"npm did not finish in {_TIMEOUT_SECONDS} s."
        except OSError as error:
            return str(error)
    return None
