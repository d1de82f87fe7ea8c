"""The rows in which an incident keeps the samples of its attack and of its victim's usual traffic.

They are NumPy records, because a log may hold a thousand floods, and a Polars query takes as long as a whole rule.
"""

import numpy as np

from threatsift._util.arrays import Array
from threatsift.traffic.flows.slices import FLOW_SLICE

TRAITS = (
    "protocol", "kind", "src_port", "dst_port", "smallest_bytes", "largest_bytes", "is_flow",
    "src_high", "src_low", "dst_high", "dst_low", "first_us",
)  # fmt: skip
# `in_slice` is the packets of the slice itself, and `packets` those that it stands for.
USUAL_ROW = np.dtype([*((name, FLOW_SLICE[name]) for name in TRAITS), ("in_slice", "f8"), ("packets", "f8")])
ATTACK_ROW = np.dtype([*USUAL_ROW.descr, ("vector", "u4"), ("priority", "f8")])
ATTACK_ROWS = 1000


def keep_highest(rows: Array) -> Array:
    """Keep the rows of highest priority, and one more, whose priority is the least that any of them stands for."""
    if len(rows) <= ATTACK_ROWS + 1:
        return rows
    return rows.take(np.argpartition(-rows["priority"], ATTACK_ROWS)[: ATTACK_ROWS + 1])
