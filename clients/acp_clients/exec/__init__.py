"""`exec`: one turn for a script."""
