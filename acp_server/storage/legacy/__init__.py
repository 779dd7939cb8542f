"""Conversion of format 1 data, and coexistence with a running format 1 process."""
