"""The SQLite part of a `--state` folder: alerts, people's marks, and the outbox for the output and the hooks."""
