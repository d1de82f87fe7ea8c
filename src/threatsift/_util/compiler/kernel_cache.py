"""Where compiled kernels are kept, and the digest that names each one.

Machine code holds a copy of every step and constant that its kernel uses. The digest therefore covers all of those,
and no path or time: a change compiles again just the kernels that it reaches, and installations can share one folder.
"""

import hashlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import EnumType
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np

from threatsift.errors import UsageError


def find_folder() -> Path | None:
    """Return the cache's folder, which may not exist yet, or None for a user without a home."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    if chosen:
        return Path(chosen)
    for base in (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")):  # noqa: PTH111 (never raises)
        # A relative path would load code from whatever folder is being scanned.
        if Path(base).is_absolute():
            return Path(base, "threatsift", "kernels")
    return None


def prepare_folder() -> Path:
    """Make the cache's folder and return it, or raise `UsageError` if nothing can be kept there."""
    folder = find_folder()
    with suppress(OSError):
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    raise UsageError(f"kernels cannot be kept in {folder or 'a home folder'}; set NUMBA_CACHE_DIR to a writable folder")


def compute_digest(kernel: Any) -> str:
    """Return a digest of everything that decides a kernel's machine code, apart from its arguments' types."""
    facts = [_describe_compiler(), *_describe(kernel, (), set())]
    return hashlib.sha256("\0".join(facts).encode()).hexdigest()[:32]


@cache
def _describe_compiler() -> str:
    settings = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
    settings.pop("NUMBA_CACHE_DIR", None)
    versions = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)
    return repr((versions, sorted(settings.items()), _digest_file(str(Path(__file__).with_name("tuned.py")))))


def _describe(value: Any, attributes: tuple[str, ...], seen: set[int]) -> Iterator[str]:
    """Yield the facts about a value that a kernel names. Of a module, only these `attributes` count."""
    if isinstance(value, ModuleType):
        yield value.__name__
        if value.__name__.partition(".")[0] not in ("numpy", "numba", *sys.stdlib_module_names):
            yield from _describe_names(vars(value), attributes, seen)
    elif hasattr(value, "python_function"):
        yield f"{value.name} {value.options}"
        if id(value) not in seen:
            seen.add(id(value))
            yield from _describe_function(value.python_function, seen)
    elif isinstance(value, FunctionType):  # Numba has an overload for it, which stands in the same file
        yield _digest_file(inspect.getfile(value))
    elif isinstance(value, CodeType):
        yield repr((value.co_code, value.co_names, value.co_varnames, value.co_argcount))
        yield from _describe(value.co_consts, (), seen)
    elif isinstance(value, tuple):
        yield repr((len(value), getattr(value, "_fields", None)))
        for item in value:
            yield from _describe(item, (), seen)
    else:
        yield _describe_constant(value)


def _describe_function(function: Callable[..., Any], seen: set[int]) -> Iterator[str]:
    captured = tuple(cell.cell_contents for cell in function.__closure__ or ())
    yield from _describe((function.__code__, function.__defaults__, captured), (), seen)
    yield from _describe_names(function.__globals__, tuple(_list_names(function.__code__)), seen)


def _describe_names(scope: dict[str, Any], names: tuple[str, ...], seen: set[int]) -> Iterator[str]:
    for name in names:
        if name in scope:
            yield name
            yield from _describe(scope[name], tuple(other for other in names if other != name), seen)


def _list_names(code: CodeType) -> Iterator[str]:
    """Yield the names of the globals and attributes that this code and its inner functions use."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_names(constant)


def _describe_constant(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return repr((value.dtype, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()))
    if isinstance(value, set | frozenset):
        return repr(sorted(map(repr, value)))
    if isinstance(value, EnumType):
        return repr(value.__members__)
    if isinstance(value, numba.types.ExternalFunction):
        return f"{value.symbol} {value.sig}"
    return repr((value, getattr(value, "_fields", None)))


@cache
def _digest_file(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
