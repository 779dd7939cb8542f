"""The broker: ACP in from editors, ACP out to agents. docs/architecture.md has the map."""

__version__ = "0.2.0"
