"""Conversions between ACP v2 and the v1 messages that the core uses. No I/O."""
