"""The daemon's side of client connections: listener, router and request handlers."""
