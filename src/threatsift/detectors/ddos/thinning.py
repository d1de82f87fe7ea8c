"""Sampling the sources of very large floods, so that judging them takes little time and memory.

The sample is the sources with the smallest hashes, and the hash has no seed: every process picks the
same sources, and their samples can be joined.
"""

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import kernel, mix

SAMPLED_BELOW = 1 << 60  # one source in sixteen
_LARGE_GROUP = 32_768
_HEAVY_SOURCE_PACKETS = 32
_COUNTERS = 1 << 18


def source_hashes(highs: Array, lows: Array) -> Array:
    hashes = np.empty(len(highs), np.uint64)
    _hash_addresses(np.ascontiguousarray(highs), np.ascontiguousarray(lows), hashes)
    return hashes


def sample_weights(groups: Array, sources: Array, packets: Array) -> Array:
    """What each slice stands for: 1 in small groups and for heavy sources, 0 where it is left out.

    The weights keep each group's packet total exact.
    """
    weights = np.ones(len(groups))
    if len(groups) < _LARGE_GROUP:
        return weights
    counters = (sources % _COUNTERS).astype(np.intp)
    light = np.bincount(counters, packets)[counters] < _HEAVY_SOURCE_PACKETS
    for group in np.flatnonzero(np.bincount(groups[light]) >= _LARGE_GROUP):
        members = light & (groups == group)
        kept = members & (sources < SAMPLED_BELOW)
        if kept.any():
            weights[members] = 0
            weights[kept] = packets[members].sum() / packets[kept].sum()
    return weights


@kernel
def _hash_addresses(highs: Array, lows: Array, hashes: Array) -> None:
    for number in range(len(hashes)):
        hashes[number] = mix(mix(1, highs[number]), lows[number])
