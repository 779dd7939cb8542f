(setq agent-shell-google-gemini-acp-command '("GEMINI_BROKER" "--acp"))
