"""Runs the requests that Gemini's sandbox forbids: changes to trust rules and credentials."""

import copy

from acp_server.client_context import ClientContext


def disable_sandbox(context: ClientContext) -> ClientContext:
    """Returns a copy of `context` whose Gemini runs on the host. Never open a session with it."""
    host_context = copy.copy(context)
    host_context.env = {name: value for name, value in context.env.items() if name != "SANDBOX"}
    host_context.env["GEMINI_SANDBOX"] = "false"
    return host_context
