"""Agent processes: starting one, speaking to it, and the pool that keeps them warm."""
