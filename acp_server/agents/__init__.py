"""Drivers: how the core opens sessions and runs turns in each kind of agent."""
