"""`gateway`: OpenAI's HTTP APIs, as an ACP client of the broker."""
