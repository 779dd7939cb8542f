"""Checks Node.js, Gemini CLI, the sign-in, trust and MCP servers, and names the fix for each."""

import anyio.to_thread

from acp_server.agents.gemini import auth, locate
from acp_server.agents.gemini.config_files import get_trust_file
from acp_server.agents.gemini.launcher import Launcher
from acp_server.client_context import ClientContext, Workspace
from acp_server.errors import BrokerError
from acp_server.platforms import find_executable
from acp_server.protocol.content import Json
from acp_server.redaction import Redactor


async def run_diagnostics(launcher: Launcher, context: ClientContext) -> list[Json]:
    """Returns the findings. Each check needs the previous one, so a failure ends the list."""
    findings = [await anyio.to_thread.run_sync(_check_node, context)]
    check_name = "Gemini CLI"
    try:
        is_installed = locate.find_configured(context) or locate.find_own_copy(context)
        if not is_installed and context.settings.auto_install:
            detail = f"Not found. The first session will install {locate.TESTED_VERSION}."
            return [*findings, _build_finding(check_name, "warn", detail)]
        binary = await launcher.get_binary(context, Workspace(context.cwd))
        detail = f"{binary.version or 'Unknown version'} at {binary.path}"
        findings.append(_build_finding(check_name, "ok", detail))
        check_name = "Sign-in"
        method = (await auth.check_credentials(launcher, context))["method"]
        findings.append(_build_finding(check_name, "ok", f"by {method} (not checked with Google)"))
        check_name = "Session"
        async with launcher.open_probe_session(context) as (_, response):
            findings += _check_session(response, context)
    except BrokerError as error:
        findings.append(_build_finding(check_name, "fail", error.message))
    return findings


def _build_finding(name: str, status: str, detail: str) -> Json:
    return {"name": name, "status": status, "detail": detail}


def _check_node(context: ClientContext) -> Json:
    try:
        binary = locate.find_configured(context)
    except BrokerError:
        binary = None  # The next check reports it.
    node = (binary and binary.node) or find_executable("node", context.env.get("PATH"))
    if node is None:
        return _build_finding("Node.js", "fail", f"Not on PATH. {locate.NODE_HINT}")
    version = locate.get_node_version(node)
    if locate.parse_version(version) < [locate.MIN_NODE_VERSION]:
        detail = f"{version or 'No version'} at {node}. {locate.NODE_HINT}"
        return _build_finding("Node.js", "fail", detail)
    return _build_finding("Node.js", "ok", f"{version} at {node}")


def _check_session(response: Json, context: ClientContext) -> list[Json]:
    facts = response["_meta"]["gemini"]
    model_count = len(response["models"]["availableModels"])
    findings = [_build_finding("Session", "ok", f"opens, with {model_count} models")]
    if facts["untrustedDirectories"]:
        detail = (
            f"{context.cwd} is not trusted, so GEMINI.md, its settings and MCP servers are off. "
            f"The rules are in {get_trust_file(context.env)}."
        )
        findings.append(_build_finding("Folder", "warn", detail))
    else:
        findings.append(_build_finding("Folder", "ok", f"{context.cwd} is trusted"))
    for server in facts["failedMcpServers"]:
        detail = Redactor(context.env).redact_text(
            f"{server['name']} did not start: {server['error']}"
        )
        findings.append(_build_finding("MCP server", "warn", detail))
    return findings
