"""A scripted model for the real Gemini CLI, and the demo that runs on it."""
