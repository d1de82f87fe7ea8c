"""Picking out the few targets on which a rule could find a flood, so that the rules need not read the others."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from threatsift._util.arrays import HASH_MULTIPLIER, Array
from threatsift.detectors.ddos.application.counts import SUMMED_KINDS
from threatsift.detectors.ddos.application.rules import RULES
from threatsift.tables.columns import hash_texts
from threatsift.tables.grouping import filter_rows
from threatsift.tables.records import or_zero

_KINDS = range(1 + max(kind for rule in RULES for kind in rule.kinds))
_IS_SUMMED = np.isin(_KINDS, SUMMED_KINDS)
# By kind, the least count in a slot that any rule takes: of one source, or for a summed kind of them all.
_LEAST_COUNTS = np.array(
    [min(rule.together if _IS_SUMMED[kind] else rule.each for rule in RULES if kind in rule.kinds) for kind in _KINDS]
)


def pick_candidates(read_counts: Callable[[], Iterable[pl.DataFrame]], row_count: int) -> list[pl.DataFrame]:
    """Return all the counts of the targets that have a busy source in some slot.

    The counts come in pieces, of which several may hold parts of one sum. The sums are therefore kept in counters,
    which are shared by whatever collides. That can only pick too many targets.
    """
    counters = np.zeros(row_count + 1, np.int32)
    busy = [np.empty(0, np.uint64)]
    for rows in read_counts():
        kinds, targets = rows["kind"].to_numpy(), _hash_targets(rows)
        sources = np.where(_IS_SUMMED[kinds], np.uint64(0), or_zero(rows["src_low"]))
        keys = (
            (targets + sources) * HASH_MULTIPLIER + rows["slot"].to_numpy().astype(np.uint64) + (kinds << 4)
        ) * HASH_MULTIPLIER
        places = (keys >> np.uint64(32)) % np.uint64(len(counters))
        np.add.at(counters, places, rows["count"].to_numpy().astype(np.int32))
        busy.append(np.unique(targets[counters[places] >= _LEAST_COUNTS[kinds]]))
    candidates = pl.Series(np.concatenate(busy))
    if candidates.is_empty():
        return []
    return [
        filter_rows(rows, pl.Series(_hash_targets(rows)).is_in(candidates.implode()).to_numpy())
        for rows in read_counts()
    ]


def _hash_targets(rows: pl.DataFrame) -> Array:
    return np.asarray((or_zero(rows["target_low"]) + hash_texts(rows["name"])) * HASH_MULTIPLIER)
