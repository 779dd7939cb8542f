"""`pane`: runs `chat` in a dedicated multiplexer session."""
