"""Fuzzing the readers with atheris: `make fuzz`."""
