"""One handler for each method that a client can call."""
