"""Some exporters count from a flow's start in each of its records. Detectors need what each record adds."""

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from threatsift._util.arrays import Array
from threatsift.traffic.flow_export.layouts import COUNTS
from threatsift.traffic.packets.schema import ACK, SYN

MAX_FLOWS = 100_000
# NetFlow v9 stamps a datagram in whole seconds, so one start is given with this much spread.
_SAME_START_US = 2_000_000
_FLOW = ["src_high", "src_low", "dst_high", "dst_low", "src_port", "dst_port", "protocol"]


class RunningTotals:
    """The latest counts of each flow whose exporter sends running totals."""

    def __init__(self) -> None:
        # By exporter and flow, the start, the end and the counts of its latest record.
        self._latest: OrderedDict[tuple[object, ...], tuple[int, int, tuple[int, ...]]] = OrderedDict()

    def convert_to_increments(self, records: Array, exporters: Sequence[tuple[int, int]]) -> Array:
        """Change records in place to begin where the last of their flow ended, and drop those that add nothing."""
        positions = np.flatnonzero(records["totals"])
        if not len(positions):
            return records
        own, unchanged = records[positions], []
        columns = (own[names].tolist() for names in (_FLOW, list(COUNTS), ["exporter", "start_us", "duration_us"]))
        for at, flow, counts, (exporter, start_us, duration_us) in zip(positions, *columns, strict=True):
            key = (exporters[exporter], flow)
            earlier = self._latest.pop(key, None)
            self._latest[key] = start_us, start_us + duration_us, counts
            if len(self._latest) > MAX_FLOWS:
                self._latest.popitem(last=False)
            # A short flow that comes again on the same ports is a new one.
            if not earlier or abs(start_us - earlier[0]) > _SAME_START_US or duration_us <= _SAME_START_US:
                continue
            record = records[at]
            totals = [number for number in range(len(COUNTS)) if record["totals"] >> number & 1]
            added = {COUNTS[number]: counts[number] - earlier[2][number] for number in totals}
            if min(added.values()) < 0:  # it came late, or the counters began again
                continue
            if not any(added.values()):
                unchanged.append(at)
            for name, count in added.items():
                record[name] = count
            record["start_us"] = min(earlier[1], start_us + duration_us)
            record["duration_us"] = start_us + duration_us - record["start_us"]
            for name in ("fwd_tcp_flags", "bwd_tcp_flags"):
                if record[name] > 0 and record[name] & ACK:  # the handshake was in the first record
                    record[name] &= ~SYN
        return np.delete(records, unchanged) if unchanged else records
