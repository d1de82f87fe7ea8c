"""Asking the processor for a table's entry before a kernel needs it.

A table of flows is larger than the caches, and a look-up that waits for memory takes several times as long as the
rest of a packet's work. Asked for some packets ahead, the entries arrive side by side.
"""

from typing import Any

from threatsift._util.kernels import compiler

# How many items ahead to ask: enough to cover a trip to memory.
AHEAD = 16
prefetch: Any = compiler.prefetch
