import os
import platform

import click

from acp_clients import display
from acp_clients.cli import json_option
from acp_clients.cli.daemon import request_daemon
from acp_clients.sdk.client import Client
from acp_clients.sdk.connection import connect
from acp_server import __version__, paths, settings
from acp_server.hello import NO_DAEMON
from acp_server.protocol.content import Json

_STATUS_COLORS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command("doctor")
@json_option
def command(as_json: bool) -> None:
    """Check the installation and suggest fixes. Exits 1 if a check fails."""
    summary = f"{__version__} on Python {platform.python_version()}; log in {paths.get_log_file()}"
    findings = [_build_finding("Broker", "ok", summary), _check_settings()]
    if findings[-1]["status"] != "fail":
        # An in-process broker works even if the daemon is unresponsive.
        with Client(connect([NO_DAEMON]), "gemini-broker doctor") as client:
            findings += client.request("_broker/diagnose")["findings"]
        findings.append(_check_daemon())
    if as_json:
        display.print_json(findings)
    else:
        for finding in findings:
            status = click.style(f"{finding['status']:<5}", fg=_STATUS_COLORS[finding["status"]])
            detail = display.sanitize_text(finding["detail"]).replace("\n", "\n" + " " * 18)
            click.echo(
                f"{status} {finding['name']:<11} {detail}",
                color=False if "NO_COLOR" in os.environ else None,
            )
    if any(finding["status"] == "fail" for finding in findings):
        raise SystemExit(1)


def _build_finding(name: str, status: str, detail: str) -> Json:
    return {"name": name, "status": status, "detail": detail}


def _check_settings() -> Json:
    try:
        settings.load(os.environ)
    except settings.SettingsError as error:
        return _build_finding("Settings", "fail", error.message)
    if unknown := settings.find_unknown_variables(os.environ):
        return _build_finding(
            "Settings", "warn", f"Unknown environment variables: {', '.join(unknown)}"
        )
    suffix = "" if os.path.exists(paths.get_config_file()) else " (no such file; defaults apply)"
    return _build_finding("Settings", "ok", paths.get_config_file() + suffix)


def _check_daemon() -> Json:
    try:
        status = request_daemon("_broker/status")
    except click.ClickException as error:
        return _build_finding("Daemon", "warn", f"{error.message}. Editors will run without it.")
    return _build_finding("Daemon", "ok", f"pid {status['pid']}" if status else "starts on demand")
