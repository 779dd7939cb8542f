"""Open sessions and their turns. This package knows agents only through `agents.interface`."""
