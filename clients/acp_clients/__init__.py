"""The front ends. Each is an ACP client of the broker."""
