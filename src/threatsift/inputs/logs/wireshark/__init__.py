"""Wireshark's exported packet list."""
