"""Telling other programs of alerts: `--on-alert` and `--webhook`."""
