"""An ACP agent that runs one `gemini -p` for each turn, for `exec --backend headless`."""
