"""Zeek's logs, in its own format, JSON or CSV."""
