"""A kernel, and its choice between Python and machine code.

A kernel runs as Python until that has cost as much as compiling it would, in one run or summed over several. No run
then waits long for a small input, and the kernels that a user often needs end up compiled.
"""

import atexit
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from threatsift._util.jit import compiling
from threatsift._util.jit.waiting import policy

# Compiling takes about this long for each kernel, and for each byte of bytecode in it and in what it calls.
_COMPILE_S, _COMPILE_S_PER_BYTE = 0.25, 0.00025
_NOTICED_S = 0.5
# A run starts on no more than this of the compiling that earlier runs have put off.
_MOST_CATCHING_UP_S = 2.0


class _NotCachedError(Exception):
    pass


class Kernel:
    # By all kernels in this process.
    _interpreted_s = _catching_up_s = 0.0

    def __init__(self, function: Callable[..., Any], options: dict[str, bool]) -> None:
        self.python_function, self._options = function, options
        # The same in plain Python, for a step that is too slow when it is interpreted.
        self.shortcut: Callable[..., Any] | None = None
        self._is_interpreted = self._must_compile = False
        self._spent_s = 0.0

    def __call__(self, *arguments: Any) -> Any:
        if not self._is_interpreted:
            try:
                return self._entry(*arguments)
            except _NotCachedError:
                self._is_interpreted = True
        return self._interpreted(arguments)

    @property
    def _numba_type_(self) -> Any:
        """What Numba takes this for when another kernel calls it."""
        return self._part._numba_type_

    @cached_property
    def _part(self) -> Any:
        return compiling.part(self.python_function, self._options)

    @cached_property
    def _entry(self) -> Any:
        return compiling.entry(self.python_function, self._options, self._on_miss)

    def _on_miss(self) -> None:
        if policy.may_interpret and not self._must_compile and self._spent_s < self._allowed_s:
            raise _NotCachedError
        policy.on_compiling()

    def _interpreted(self, arguments: tuple[Any, ...]) -> Any:
        from threatsift._util.jit.interpreting import DeclinedError, interpret

        start_s = time.thread_time()
        try:
            return interpret(self.python_function, arguments, self._allowed_s - self._spent_s)
        except DeclinedError:
            self._must_compile = True
        finally:
            spent_s = time.thread_time() - start_s
            self._spent_s += spent_s
            self._is_interpreted = not self._must_compile and self._spent_s < self._allowed_s
            Kernel._interpreted_s += spent_s
            if Kernel._interpreted_s > _NOTICED_S:
                policy.on_interpreting()
        return self._entry(*arguments)

    @cached_property
    def _allowed_s(self) -> float:
        """The time that this process may spend on the kernel as Python."""
        size = sum(len(each.python_function.__code__.co_code) for each in self._reached(set()))
        cost_s, earlier_s = _COMPILE_S + size * _COMPILE_S_PER_BYTE, 0.0
        if folder := self._entry._cache.cache_path:
            tally = Path(folder, f"{self.python_function.__module__}.{self.python_function.__name__}.seconds")
            with suppress(OSError, ValueError):
                earlier_s = float(tally.read_text())
            atexit.register(self._save_tally, tally, earlier_s)
        if earlier_s >= cost_s and Kernel._catching_up_s < _MOST_CATCHING_UP_S:
            Kernel._catching_up_s += cost_s
            return 0.0
        return cost_s

    def _save_tally(self, tally: Path, earlier_s: float) -> None:
        with suppress(OSError):
            if self._entry.stats.cache_misses and self._entry.overloads:
                tally.unlink()
            else:
                tally.write_text(f"{earlier_s + self._spent_s:.3f}")

    def _reached(self, found: set["Kernel"]) -> set["Kernel"]:
        found.add(self)
        names, scope = self.python_function.__code__.co_names, self.python_function.__globals__
        scopes = [scope, *(vars(scope[name]) for name in names if isinstance(scope.get(name), ModuleType))]
        for value in (each.get(name) for each in scopes for name in names):
            if isinstance(value, Kernel) and value not in found:
                value._reached(found)
        return found
