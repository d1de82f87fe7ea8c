"""Asking the processor for a table's entry before a kernel needs it.

A table of flows is larger than the caches, and a look-up that waits for memory takes several times as long as the
rest of a packet's work. Asked for some packets ahead, the entries arrive side by side.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from threatsift._util.arrays import Array

# How many items ahead to ask: enough to cover a trip to memory.
AHEAD = 16
_LINE_BYTES, _ALIGNMENT_BYTES = 64, 16


def prefetch(table: Array, position: Any) -> None:
    """Only a hint, so any position is safe. Outside a kernel it does nothing."""


@overload(prefetch, jit_options={"forceinline": True, "_nrt": False})  # type: ignore[untyped-decorator]
def _in_kernels(table: Any, position: Any) -> Any:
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
