"""An id for each record, by which one that was stored before is known again, whichever file it came from.

An id is the second of the day, followed by a hash of the record's time, sockets and name. Ids are stored, so nothing
here may change, and no library's hash is used. Two records of one second share an id once in 268 million pairs, and
even then both count if they come from one file.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import kernel
from threatsift.tables.factorize import Numbering, hash_rows
from threatsift.tables.grouping import are_repeated

_HASH_BITS = 28
_HOUR_OF_IDS = 3600 << _HASH_BITS
_SPREAD, _FNV_PRIME = 0x9E3779B97F4A7C15, 0x100000001B3


def hash_records(numbers: Sequence[Array], text: pl.Series | None = None) -> Array:
    """Hash what tells each record from the others of its log."""
    hashes = np.zeros(len(numbers[0]), np.uint64)
    if text is not None:
        text = text.fill_null("")
        joined = np.frombuffer(text.str.join("").item().encode(), np.uint8)
        _hash_texts(joined, text.str.len_bytes().to_numpy(writable=True), hashes)
    for column in numbers:
        _fold_numbers(hashes, column.astype(np.uint64))
    return hashes


@kernel
def _hash_texts(text: Array, lengths: Array, hashes: Array) -> None:
    start = 0
    for row in range(len(lengths)):
        for byte in text[start : start + lengths[row]]:
            hashes[row] = (hashes[row] ^ np.uint64(byte)) * np.uint64(_FNV_PRIME)
        start += lengths[row]


@kernel
def _fold_numbers(hashes: Array, column: Array) -> None:
    for row in range(len(hashes)):
        mixed = (hashes[row] ^ column[row]) * np.uint64(_SPREAD)
        hashes[row] = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(_SPREAD)


def make_ids(times_us: Array, hashes: Array, sources: Array) -> tuple[Array, Array]:
    """Return the id of each record of one day, and whether the record is the first with that id.

    A log with coarse times may hold the same line several times, and each of those gets an id of its own. The same
    line in two sources is one record.
    """
    ids = (times_us // 1_000_000 % 86_400 << _HASH_BITS) | (hashes >> np.uint64(64 - _HASH_BITS)).astype(np.int64)
    is_first = np.ones(len(ids), bool)
    in_order = np.sort(ids)
    if (in_order[1:] == in_order[:-1]).any():
        at = np.flatnonzero(are_repeated([ids]))
        alike = pl.DataFrame({"key": hash_rows([ids[at], sources[at]])})
        repeat = alike.select(pl.int_range(pl.len()).over("key")).to_series().to_numpy()
        ids[at] ^= repeat * 0x9E3779B1 % (1 << _HASH_BITS)
        is_first[at] = False
        is_first[at[Numbering(ids[at]).firsts]] = True
    return ids, is_first


def are_among(ids: Array, stored: Array) -> Array:
    """Tell which of the ids are among the stored ones."""
    return Numbering(stored).find(ids) >= 0 if len(stored) else np.zeros(len(ids), bool)


def pack_ids(ids: Array) -> pl.DataFrame:
    """Return a row for each hour, with the gaps between its sorted ids laid out byte by byte, which compresses well."""
    ids = np.sort(ids)
    hours = np.split(ids, ids.searchsorted(np.arange(1, 24) * _HOUR_OF_IDS))
    gaps = [np.diff(each, prepend=0).astype("<i8").view(np.uint8).reshape(-1, 8).T.tobytes() for each in hours]
    return pl.DataFrame({"hour": range(24), "gaps": gaps})


def unpack_ids(packed: Iterable[bytes]) -> Array:
    """Return the ids in some of the `gaps` that `pack_ids` made."""
    hours = [np.frombuffer(gaps, np.uint8).reshape(8, -1).T.copy().view("<i8").cumsum() for gaps in packed]
    return np.concatenate([np.empty(0, np.int64), *hours])
