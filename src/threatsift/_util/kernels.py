"""The decorators that make a function a kernel, and the hash table primitives that kernels share."""

import secrets
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import typeof_impl

from threatsift._util.arrays import Array
from threatsift._util.compiler import kernel_cache

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels widen small integers before shifting them. To the type checker the result is any integer.
int64: Any = np.int64

_MULTIPLIER_1, _MULTIPLIER_2 = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
# Run the tests of `tests/_util` with a new version before you add it here.
_KNOWN_NUMBAS = ("0.68.",)

compiler = import_module(
    "threatsift._util.compiler.tuned"
    if numba.__version__.startswith(_KNOWN_NUMBAS)
    else "threatsift._util.compiler.plain"
)


class Kernel:
    """A function that runs as machine code. It is compiled, or loaded from the cache, when it is first called."""

    def __init__(self, function: Callable[..., Any], options: dict[str, bool]) -> None:
        self.python_function, self.options = function, options
        self.name = f"{function.__module__}.{function.__qualname__}"

    def __call__(self, *arguments: Any) -> Any:
        return self.entry(*arguments)

    @cached_property
    def entry(self) -> Any:
        """Numba's dispatcher for calls from Python."""
        folder = kernel_cache.find_folder()
        stem = folder / f"{self.python_function.__name__}-{kernel_cache.compute_digest(self)}" if folder else None
        return compiler.make_entry(self.python_function, self.options, stem)

    @cached_property
    def step(self) -> Any:
        """Numba's dispatcher for calls from other kernels."""
        return compiler.make_step(self.python_function, self.options)


@typeof_impl.register(Kernel)  # type: ignore[untyped-decorator]
def _find_numba_type(called: Kernel, context: Any) -> Any:
    return numba.typeof(called.step)


def _compile(function: Function, **options: bool) -> Function:
    return cast(Function, Kernel(function, options))


def kernel(function: Function) -> Function:
    """Compile a loop whose indices come from our own tables."""
    return _compile(function)


def step(function: Function) -> Function:
    """Compile a small part of a kernel, to be merged into its callers."""
    return _compile(function, forceinline=True)


def parser(function: Function) -> Function:
    """Compile code whose indices come from the input: a missed check raises instead of reading on."""
    return _compile(function, boundscheck=True, forceinline=True)


def routine(function: Function) -> Function:
    """Compile as `parser` does, for code that is too large to be merged into each of its callers."""
    return _compile(function, boundscheck=True)


def draw_seed() -> np.uint64:
    """Return a fresh seed for a table, so that nobody can prepare traffic whose keys collide."""
    return np.uint64(secrets.randbits(64))


@step
def mix(state: Any, value: Any) -> Any:
    """Fold `value` into a 64-bit hash (the SplitMix64 finaliser)."""
    mixed = np.uint64(state) ^ np.uint64(value)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(_MULTIPLIER_1)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(_MULTIPLIER_2)
    return mixed ^ (mixed >> np.uint64(31))


@step
def hash_endpoint(seed: Any, high: Any, low: Any, port: Any) -> Any:
    """Hash an address, given in two halves, and a port."""
    return mix(mix(mix(seed, high), low), port)


@step
def find_slot(table: Array, key: Any) -> Any:
    """Return the slot whose `key` field holds the fingerprint `key`, or the free slot where it belongs.

    The table's length is a power of two, it is never full, and a key of 0 marks a free slot.
    """
    mask = np.uint64(len(table) - 1)
    slot = (key >> np.uint64(8)) & mask
    while table[slot].key != key and table[slot].key != 0:
        slot = (slot + np.uint64(1)) & mask
    return slot


@step
def fingerprint(state: Any, value: Any) -> Any:
    """Finish a hash into a key for `find_slot`. At 63 seeded bits it can stand in for the whole key."""
    return mix(state, value) | np.uint64(1)


def make_hash_table(entries: int, dtype: np.dtype[Any]) -> Array:
    """Make a table for `find_slot` that is at most half full with this many entries."""
    return np.zeros(2 << max(entries - 1, 0).bit_length(), dtype)
