"""Plain HTTP: its framing, its requests and responses, and the files that it fetches."""
