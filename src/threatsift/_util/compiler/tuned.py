"""Numba's compiler and cache, set up so that kernels compile in two thirds of the usual time, and load faster.

This is the only module that builds on a library's internals. `kernels.py` uses it only with the versions of Numba that
it was tested with.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from llvmlite import ir
from llvmlite.binding import parse_assembly
from numba import types
from numba.core import cgutils, serialize
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic, overload

from threatsift._util.compiler import compile_notices
from threatsift._util.files import write_file_atomically

# Kernels never allocate, so Numba's reference counting (_nrt) would only slow every call.
_OPTIONS = {"nopython": True, "nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_LINE_BYTES, _ALIGNMENT_BYTES = 64, 16


def make_entry(function: Callable[..., Any], options: dict[str, bool], cache_stem: Path | None) -> Any:
    """Return the function as Python calls it. Its machine code is kept in files that begin with `cache_stem`."""
    dispatcher = CPUDispatcher(function, targetoptions=_OPTIONS | options, pipeline_class=_EntryCompiler)
    if cache_stem:
        dispatcher._cache = _Cache(cache_stem)
    return dispatcher


def make_step(function: Callable[..., Any], options: dict[str, bool]) -> Any:
    """Return the function as other kernels call it. It is optimised and made machine code only within an entry."""
    return _Step(
        function, targetoptions=_OPTIONS | options | {"no_cpython_wrapper": True}, pipeline_class=_StepCompiler
    )


class _Cache(NullCache):  # type: ignore[misc]
    """Keeps one file for each signature and processor. There is no index, so processes cannot undo each other."""

    def __init__(self, stem: Path) -> None:
        self._stem = stem

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            parts = pickle.loads(self._locate(signature, context.codegen()).read_bytes())
            return CompileResult._rebuild(context, *parts)
        except Exception:  # a damaged file can raise anything; like a missing one, it is compiled and saved again
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # the code holds addresses of this process
            return
        with suppress(OSError):  # a full or read-only disk costs only the next run's time
            self._stem.parent.mkdir(parents=True, exist_ok=True)
            with write_file_atomically(self._locate(signature, result.codegen)) as draft:
                draft.write_bytes(serialize.dumps(result._reduce()))

    def _locate(self, signature: Any, codegen: Any) -> Path:
        facts = repr(([_describe_type(each) for each in signature], codegen.magic_tuple()))
        return Path(f"{self._stem}-{hashlib.sha256(facts.encode()).hexdigest()[:16]}.nbc")


def _describe_type(kind: Any) -> Any:
    """Numba's name for a named tuple lacks its module and fields, on which the machine code depends."""
    if isinstance(kind, types.BaseNamedTuple):
        return repr(kind.instance_class), kind.fields, [_describe_type(each) for each in kind]
    if isinstance(kind, types.BaseTuple):
        return [_describe_type(each) for each in kind]
    return str(kind)


class _Step(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Numba would compile a copy for each constant that is passed. LLVM folds constants anyway.
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)

    def add_overload(self, result: Any) -> None:
        self.overloads[tuple(result.signature.args)] = result


class _EntryCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        state = self.state
        compile_notices.announce(state.func_id.func_name)
        state.library = _EntryLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


class _StepCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = library = _StepLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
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


class _StepLibrary(_Library):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def prefetch(table: Any, position: Any) -> None:
    """Hint that a kernel will soon read this entry. Any position is safe, and outside a kernel it does nothing."""


@overload(prefetch, jit_options={"forceinline": True, "_nrt": False})  # type: ignore[untyped-decorator]
def _overload_prefetch(table: Any, position: Any) -> Any:
    def hint(table: Any, position: Any) -> None:
        _hint(table, position)

    return hint


@intrinsic  # type: ignore[untyped-decorator]
def _hint(typing_context: Any, table: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(table)(context, builder, arguments[0]).data
        entry = builder.bitcast(builder.gep(start, [arguments[1]]), cgutils.voidptr_t)
        size = context.get_abi_sizeof(context.get_data_type(table.dtype))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        # Arrays do not start on a cache line, so a record may end on one more.
        for offset in (*range(0, size, _LINE_BYTES), *([size - 1] if _ALIGNMENT_BYTES % size else [])):
            address = builder.gep(entry, [cgutils.intp_t(offset)])
            builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, in every cache, as data
        return context.get_dummy_value()

    return types.void(table, types.intp), generate
