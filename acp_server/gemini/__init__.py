"""Entry points whose module path is stored in users' Gemini configuration."""
