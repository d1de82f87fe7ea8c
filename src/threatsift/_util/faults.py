"""Saying in one line what went wrong where nothing should have."""

import traceback
from pathlib import Path


def describe_fault(error: BaseException) -> str:
    """Describe an error that no code expected in one line, with its place in the source."""
    if isinstance(error, MemoryError):
        return "out of memory"
    cause = str(error).strip().partition("\n")[0][:200]
    places = [f" in {Path(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    return f"unexpected {type(error).__name__}{''.join(places[-1:])} ({cause}); please report it"
