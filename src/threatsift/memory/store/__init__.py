"""The SQLite part of a `--state` folder: alerts, and the outbox through which they reach the output and the hooks."""
