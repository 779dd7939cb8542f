"""Serves ACP v2 clients through the v1 handlers."""
