"""Tuning of the allocators. Their settings are for a process that is ours alone."""

import ctypes
import os
import sys
from collections.abc import Callable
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


def with_room_for_frames(work: Callable[[], object]) -> None:
    """CPython keeps frames in chunks of 16 KB, and maps and unmaps one at every call that crosses into the next.

    A loop at that depth runs several times slower. This frame claims 256 KB, so it gets a chunk with as much to spare.
    """
    work()


with_room_for_frames.__code__ = with_room_for_frames.__code__.replace(co_stacksize=1 << 15)
