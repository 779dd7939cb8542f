"""Which process is running which conversation. It starts nothing and needs no event loop."""
