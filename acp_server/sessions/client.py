"""One connected client."""

from dataclasses import dataclass, field

from acp_server.agents.interface import Agent
from acp_server.client_context import ClientContext
from acp_server.jsonrpc.connection import JsonRpcConnection
from acp_server.protocol.content import Json


@dataclass(eq=False)
class Client:
    connection: JsonRpcConnection
    context: ClientContext
    # The agent of its new sessions, and of its requests that name no session.
    agent: Agent
    # `clientInfo.name` from `initialize`.
    name: str | None = None
    is_connected: bool = True
    is_initialized: bool = False
    # `agentCapabilities` from the response to `initialize`.
    agent_capabilities: Json = field(default_factory=dict)
