"""How regularly the connections of each group begin."""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import kernel
from threatsift.tables.columns import Columns

# `beats` counts the gaps that keep the usual interval. `bounded_gaps` is the share that stay within a wider band, as
# those of a sleep with much jitter do.
_MEASURES = np.dtype(
    [("beats", "u4"), ("regularity", "f8"), ("interval_s", "f8"), ("jitter_s", "f8"), ("bounded_gaps", "f8")],
    align=True,
)
RHYTHM = tuple(_MEASURES.names or ())
# Connections this close together are one check-in. The second pause is for check-ins made of several.
_PAUSES_S = (0.25, 10.0)
_TOLERANCE, _WIDE_TOLERANCE = 0.35, 0.6


def measure_rhythms(starts_us: Array, bounds: Array) -> Columns:
    """Measure each group, whose starts lie in order between two of the `bounds`. All is 0 where there is no gap."""
    measures = np.zeros(len(bounds) - 1, _MEASURES)
    _measure(starts_us, bounds, np.empty(np.diff(bounds).max(initial=0)), measures)
    return Columns.from_records(measures)


@kernel
def find_median(values: Array, count: int) -> Any:
    """Return the median of the first `count` values, and reorder them on the way (Hoare's selection)."""
    middle, first, last = count // 2, 0, count - 1
    while first < last:
        pivot, left, right = values[middle], first, last
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        if right < middle:
            first = left
        if left > middle:
            last = right
    if count % 2:
        return values[middle]
    below = values[0]
    for place in range(middle):
        below = max(below, values[place])
    return (below + values[middle]) / 2


@kernel
def _measure(starts_us: Array, bounds: Array, gaps: Array, measures: Array) -> None:
    for group in range(len(measures)):
        best, best_merit = measures[group], -np.inf
        for pause_s in _PAUSES_S:
            count, opening = 0, bounds[group]
            for at in range(bounds[group] + 1, bounds[group + 1]):
                if (starts_us[at] - starts_us[at - 1]) / 1e6 > pause_s:
                    gaps[count] = (starts_us[at] - starts_us[opening]) / 1e6
                    count, opening = count + 1, at
            if count == 0:
                break
            interval_s = find_median(gaps, count)
            beats = skipped = bounded = 0
            for at in range(count):
                ratio = gaps[at] / interval_s
                beats += abs(ratio - 1) <= _TOLERANCE
                # A missed beat or two leaves a gap that is a multiple.
                skipped += (abs(ratio - 2) <= _TOLERANCE) | (abs(ratio - 3) <= _TOLERANCE)
                bounded += abs(ratio - 1) <= _WIDE_TOLERANCE
                gaps[at] = abs(gaps[at] - interval_s)
            regularity = (beats + 0.6 * skipped) / count
            # Random arrivals keep their median gap a third of the time, so only what exceeds that counts.
            merit = min(beats, 30) * (regularity - 0.4)
            if merit > best_merit or (merit == best_merit and interval_s >= best.interval_s):
                best_merit, best.beats, best.regularity, best.interval_s = merit, beats, regularity, interval_s
                best.jitter_s, best.bounded_gaps = find_median(gaps, count), bounded / count
