"""ACP content and its interpretation, shared by the daemon and the clients. No I/O."""
