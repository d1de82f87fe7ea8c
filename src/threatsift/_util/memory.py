"""Tuning of the allocators. Their settings are for a process that is ours alone."""

import ctypes
import os
import sys
from contextlib import suppress

# Options of glibc's `mallopt`, by their numbers: M_ARENA_MAX, M_MMAP_THRESHOLD and M_TRIM_THRESHOLD. The last two keep
# freed arrays for the next batch, because to get their pages from the system again takes a seventh of a scan's time.
_MALLOC_OPTIONS = {-8: 1, -3: 32 << 20, -1: 128 << 20}


def share_freed_memory() -> None:
    """Make threads share one pool of freed memory. By default each keeps its own, and their peaks add up.

    Call this before Polars is imported, which is when it reads its setting.
    """
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,muzzy_decay_ms:0")
    if sys.platform == "linux":
        with suppress(AttributeError):  # only glibc has it
            for option, value in _MALLOC_OPTIONS.items():
                ctypes.CDLL(None).mallopt(option, value)


def keep_freed_memory() -> None:
    """Let Polars keep freed memory for ten seconds, so that a watch need not ask the system again for each batch.

    Call this after `share_freed_memory`, and before Polars is imported.
    """
    os.environ["_RJEM_MALLOC_CONF"] = ",".join(filter(None, ["dirty_decay_ms:10000", os.getenv("_RJEM_MALLOC_CONF")]))
