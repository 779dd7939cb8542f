"""The profile for any other ACP agent, which gets no repairs."""
