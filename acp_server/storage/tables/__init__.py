"""Synchronous SQL for each group of tables. The caller provides the transaction."""
