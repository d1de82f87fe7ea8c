"""What a `--state` folder remembers."""
