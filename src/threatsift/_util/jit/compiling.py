"""Numba's compiler and cache, set up so that kernels compile in half the usual time, and load faster."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from llvmlite.binding import parse_assembly
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

# Kernels never allocate, so Numba's reference counting (_nrt) would only slow every call.
_OPTIONS = {"nopython": True, "nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def entry(function: Callable[..., Any], options: dict[str, bool], on_miss: Callable[[], None]) -> Any:
    """The function as Python calls it. `on_miss` is called, and may raise, when the cache lacks its machine code."""
    dispatcher = CPUDispatcher(function, targetoptions=_OPTIONS | options, pipeline_class=_EntryCompiler)
    dispatcher._compiler.compile = partial(_compile, dispatcher._compiler.compile, on_miss)
    with suppress(RuntimeError):  # neither the package nor the user's cache folder is writable
        dispatcher.enable_caching()
        cache = dispatcher._cache
        # Numba prepares its whole compiler before it looks in its cache, which takes a third of a small scan's time.
        cache.load_overload = partial(_load, cache, cache._load_overload)
        cache.save_overload = partial(_save, cache.save_overload)
    return dispatcher


def part(function: Callable[..., Any], options: dict[str, bool]) -> Any:
    """The function as kernels call it. It is optimised and made machine code only within an `entry`."""
    return _Part(
        function, targetoptions=_OPTIONS | options | {"no_cpython_wrapper": True}, pipeline_class=_PartCompiler
    )


def _compile(compile: Callable[..., Any], on_miss: Callable[[], None], *signature: Any) -> Any:
    on_miss()
    return compile(*signature)


def _load(cache: Any, load: Callable[..., Any], *key: Any) -> Any:
    """A damaged entry counts as missing, so it is compiled and saved again."""
    try:
        return load(*key)
    except Exception:  # a damaged pickle can raise anything
        with suppress(OSError):
            cache.flush()
        return None


def _save(save: Callable[..., None], *entry: Any) -> None:
    """A full disk, or damage that could not be removed, costs only the next run's time."""
    with suppress(Exception):
        save(*entry)


class _Part(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Numba would compile a copy for each constant that is passed. LLVM folds constants anyway.
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)

    def add_overload(self, result: Any) -> None:
        self.overloads[tuple(result.signature.args)] = result


class _EntryCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _EntryLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


class _PartCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = library = _PartLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        # Callers find a function by its executable, for which any object can stand.
        state.targetctx = state.targetctx.subtarget(get_executable=lambda *_: library)
        return super().define_pipelines()


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module do this work again."""
        module.data_layout = self._codegen._data_layout


class _EntryLibrary(_Library):
    def _get_module_for_linking(self) -> Any:
        """Nothing links to an entry. Numba caches this beside the machine code, and parses it only for its names."""
        names = (each.name for each in self._final_module.functions if not each.is_declaration)
        return parse_assembly("\n".join(f'@"{name}" = global i8 0' for name in names))


class _PartLibrary(_Library):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
