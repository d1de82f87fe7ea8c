"""Compiling with Numba's public interface alone, for a version of Numba that `tuned.py` does not know."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

import numba
from numba.core import event
from numba.extending import register_jitable

from threatsift._util.compiler import compile_notices

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_config_lock = Lock()


def make_entry(function: Callable[..., Any], options: dict[str, bool], cache_stem: Path | None) -> Any:
    """Return the function as Python calls it. Numba's own cache gets a folder for this version of the kernel."""
    if cache_stem:
        with _config_lock, suppress(RuntimeError):  # no folder is writable
            usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_stem)
            try:
                return numba.njit(cache=True, **_OPTIONS, **options)(function)
            finally:
                numba.config.CACHE_DIR = usual
    return make_step(function, options)


def make_step(function: Callable[..., Any], options: dict[str, bool]) -> Any:
    """Return the function as other kernels call it."""
    return numba.njit(**_OPTIONS, **options)(function)


@register_jitable  # type: ignore[untyped-decorator]
def prefetch(table: Any, position: Any) -> None:
    """Do nothing: the hint needs Numba's internals, and results are the same without it."""


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, compilation: Any) -> None:
        compile_notices.announce(compilation.data["dispatcher"].py_func.__name__)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
