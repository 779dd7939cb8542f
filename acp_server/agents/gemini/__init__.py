"""The driver for Gemini CLI, and the bridge that runs inside its process."""
