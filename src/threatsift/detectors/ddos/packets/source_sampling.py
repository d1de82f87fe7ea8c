"""Sampling the sources of very large floods, so that judging them takes little time and memory.

The sample is the sources with the smallest hashes, and the hash has no seed: every process picks the
same sources, and their samples can be joined.
"""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import kernel, mix, step

SAMPLED_BELOW = 1 << 60  # one source in sixteen
_LARGE_GROUP = 32_768
_HEAVY_SOURCE_PACKETS = 32
_COUNTERS = 1 << 18
# Of a group's light sources: their slices, their packets, and the packets of those in the sample.
_GROUP = np.dtype([("slices", "i8"), ("packets", "i8"), ("sampled", "i8")])


def hash_sources(highs: Array, lows: Array) -> Array:
    """Return the hash by which each source address is sampled."""
    hashes = np.empty(len(highs), np.uint64)
    _hash_addresses(np.ascontiguousarray(highs), np.ascontiguousarray(lows), hashes)
    return hashes


def sample_sources(slices: Array, positions: Array, groups: Array) -> tuple[Array, Array, Array]:
    """Return the positions that are kept, the hashes of their sources, and how many slices each stands for.

    That is 1 in small groups and for heavy sources. The weights keep each group's packet total exact.
    """
    sources, packets = np.empty(len(positions), np.uint64), np.empty(len(positions), np.int64)
    by_source = np.zeros(_COUNTERS, np.int64)
    _count_sources(slices, positions, sources, packets, by_source)
    totals, weights = np.zeros(int(groups.max(initial=0)) + 1, _GROUP), np.empty(len(positions))
    _weigh(groups, sources, packets, by_source, totals, weights)
    kept = np.flatnonzero(weights > 0)
    return positions[kept], sources[kept], weights[kept]


@step
def _hash_source(high: Any, low: Any) -> Any:
    return mix(mix(1, high), low)


@kernel
def _hash_addresses(highs: Array, lows: Array, hashes: Array) -> None:
    for number in range(len(hashes)):
        hashes[number] = _hash_source(highs[number], lows[number])


@kernel
def _count_sources(slices: Array, positions: Array, sources: Array, packets: Array, by_source: Array) -> None:
    for number in range(len(positions)):
        flow_slice = slices[positions[number]]
        sources[number], packets[number] = _hash_source(flow_slice.src_high, flow_slice.src_low), flow_slice.packets
        by_source[sources[number] % np.uint64(_COUNTERS)] += flow_slice.packets


@kernel
def _weigh(groups: Array, sources: Array, packets: Array, by_source: Array, totals: Array, weights: Array) -> None:
    for is_weighing in (False, True):
        for number in range(len(groups)):
            group, is_sampled = totals[groups[number]], sources[number] < np.uint64(SAMPLED_BELOW)
            is_light = by_source[sources[number] % np.uint64(_COUNTERS)] < _HEAVY_SOURCE_PACKETS
            if is_weighing:
                is_thinned = is_light and group.slices >= _LARGE_GROUP and group.sampled > 0
                weights[number] = is_sampled * group.packets / group.sampled if is_thinned else 1.0
            elif is_light:
                group.slices += 1
                group.packets += packets[number]
                group.sampled += is_sampled * packets[number]
