"""JSON-RPC over lines, and the few ACP shapes that both sides build."""
