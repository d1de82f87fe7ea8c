"""Tuning of the allocators. Their settings are for a process that is ours alone."""

import ctypes
import os
import sys
from contextlib import suppress

_M_ARENA_MAX = -8


def share_freed_memory() -> None:
    """By default each thread keeps what it has freed to itself, so that the threads' peaks add up.

    Polars reads its setting when it is imported.
    """
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,muzzy_decay_ms:0")
    if sys.platform == "linux":
        with suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    """glibc keeps the room of large arrays that are gone, and Polars, with its own allocator, cannot use it."""
    if sys.platform == "linux":
        with suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
