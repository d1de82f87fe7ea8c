"""What two rankings of a million sites say of a name. Phishing is nearly always on a domain that is in neither.

`learning/bundling/established_sites.py` makes the lists, and `lists/established.md` credits their sources. Names are
kept as 32-bit hashes, which one other name in several thousand has by chance. Being established is therefore evidence,
and never an allow-list.
"""

from functools import cache
from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, kernel, step
from threatsift._util.texts import Texts
from threatsift._util.threads import cache_once
from threatsift.names.lists import FOLDER

ESTABLISHED = "established.npz"
SHORTEST_FAMOUS = 4
_FNV_BASIS, _FNV_PRIME = 0x811C9DC5, 0x01000193
_LETTERS = np.array([ord(chr(byte).lower()) if chr(byte).isalpha() and byte < 128 else 0 for byte in range(256)])


def find_established(sites: Texts) -> Array:
    """Say for each registered domain whether it is established."""
    return _find_hashes(_load_list("sites"), hash_names(sites))[1]


def find_ranked(sites: Texts) -> Array:
    """Say for each registered domain whether it is established or ranked. Servers of ads and files are only ranked."""
    return np.asarray(find_established(sites) | _find_hashes(_load_list("ranked"), hash_names(sites))[1])


def rate_suffixes(suffixes: Texts) -> Array:
    """Return two columns: the share of each suffix's ranked sites that are established, and their number's log."""
    at, is_listed = _find_hashes(_load_list("suffixes"), hash_names(suffixes))
    ranked, established = (_load_list("suffix_counts")[at] * is_listed[:, None]).T
    # A suffix with few sites is taken to be like the rest, of whose sites about three in ten are established.
    return np.stack([(established + 3) / (ranked + 10), np.log1p(established)], 1)


def find_famous_words(texts: Texts) -> Array:
    """Say for each text whether one of its words is the name of a well-known site or bank, and no ordinary word."""
    found = np.zeros(len(texts.starts) - 1, bool)
    _mark_famous(texts.data, texts.starts, *_index_famous(), found)
    return found


def hash_names(names: Texts) -> Array:
    """Return the FNV-1a hash of each name. Polars' own hashes may change from one version to the next."""
    hashes = np.empty(len(names.starts) - 1, np.uint32)
    _fill_hashes(names.data, names.starts, hashes)
    return hashes


@cache
def _load_list(name: str) -> Array:
    with np.load(FOLDER / ESTABLISHED) as lists:
        return np.asarray(lists[name])


@cache_once
def _index_famous() -> tuple[Array, Array]:
    """Return the famous names' hashes, and where those with each upper half begin."""
    famous = _load_list("famous")
    return famous, np.searchsorted(famous >> 16, np.arange((1 << 16) + 1))


def _find_hashes(listed: Array, hashes: Array) -> tuple[Array, Array]:
    """Return where each hash is in a sorted list, and whether it is there."""
    # A search for sorted values stays in the processor's cache.
    order, at = hashes.argsort(), np.empty(len(hashes), np.intp)
    at[order] = np.searchsorted(listed[:-1], hashes[order])
    return at, listed[at] == hashes


@step
def _add_byte(hashed: Any, byte: Any) -> Any:
    return (hashed ^ byte) * _FNV_PRIME & 0xFFFFFFFF


@kernel
def _fill_hashes(data: Array, starts: Array, hashes: Array) -> None:
    for item in range(len(hashes)):
        hashed = int64(_FNV_BASIS)
        for at in range(starts[item], starts[item + 1]):
            hashed = _add_byte(hashed, data[at])
        hashes[item] = hashed


@kernel
def _mark_famous(data: Array, starts: Array, famous: Array, firsts: Array, found: Array) -> None:
    for item in range(len(found)):
        hashed, length, end = int64(_FNV_BASIS), 0, starts[item + 1]
        for at in range(starts[item], end + 1):
            letter = _LETTERS[data[at]] if at < end else 0
            if letter:
                hashed, length = _add_byte(hashed, letter), length + 1
                continue
            if length >= SHORTEST_FAMOUS:
                for place in range(firsts[hashed >> 16], firsts[(hashed >> 16) + 1]):
                    found[item] |= famous[place] == hashed
            hashed, length = int64(_FNV_BASIS), 0
