"""Gemini's chat files. For a brokered session they are a cache of what is in the store."""
