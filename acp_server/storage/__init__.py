"""The SQLite session store. `store.open_store` is the entry point."""
