"""How much a label is spelled like those that people choose. Training and scoring share these features."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from threatsift._util.arrays import HASH_MULTIPLIER, Array
from threatsift.models.folder import Model
from threatsift.models.scorers import Scorer, explain_load_errors, load_scorer

_ORDERS, _SLOT_BITS, _SYMBOLS, _CHUNK = 5, 21, 39, 20_000
# How many occurrences a context needs to count as much as the next shorter one.
_PRIOR = 8.0
_PATTERNS = {
    "digits": r"\d", "hyphens": "-", "vowels": "[aeiou]", "rare_letters": "[jqxzwvk]", "not_hex": "[g-z]",
    "digit_runs": r"\d+", "consonant_runs": "[b-df-hj-np-tv-xz]{4}", "vowel_runs": "[aeiou]{3}",
    "syllables": "[b-df-hj-np-tv-z][aeiouy]",
}  # fmt: skip
_PER_ORDER = ("mean_cost", "excess_cost", "unseen_share", "mean_log_count")
FEATURES = [
    "length", "distinct_share", *_PATTERNS,
    *(f"{name}_{order}" for order in range(1, _ORDERS + 1) for name in _PER_ORDER),
]  # fmt: skip


def extract_own_labels(sites: pl.Series) -> pl.Series:
    """Return the part of each registered domain that its owner chose."""
    return sites.str.extract(r"^([^.]*)").str.replace_all(r"[^a-z0-9-]", "-").str.head(63)


def _hash_runs(labels: pl.Series) -> tuple[Array, list[Array], Array]:
    """Return each character and end mark, the slots of the runs that end there, and where each label begins."""
    codes = np.frombuffer((labels + ".").str.join("").item().encode(), np.uint8).astype(np.uint64)
    lengths = labels.str.len_bytes().to_numpy().astype(np.intp) + 1
    starts = np.cumsum(lengths) - lengths
    run, slots = np.zeros_like(codes), []
    for before in range(_ORDERS):
        run = np.roll(run, 1)
        run[starts] = int.from_bytes(b"." * before)
        run = run << np.uint64(8) | codes
        slots.append((run * HASH_MULTIPLIER >> np.uint64(64 - _SLOT_BITS)).astype(np.intp))
    return codes, slots, starts


def count_runs(labels: pl.Series) -> Array:
    """Count how often each run of up to five characters occurs, in a hashed table."""
    return np.bincount(np.concatenate(_hash_runs(labels)[1]), minlength=1 << _SLOT_BITS).astype(np.uint32)


def compute_features(labels: pl.Series, counts: Array, are_counted: bool = False) -> Array:
    """Return a row of `FEATURES` for each label.

    Labels that `are_counted` are measured against the counts without themselves, as a new one will be.
    """
    chunks = [_compute_chunk(labels.slice(at, _CHUNK), counts, are_counted) for at in range(0, len(labels), _CHUNK)]
    return np.concatenate([np.empty((0, len(FEATURES)), np.float32), *chunks])


def _compute_chunk(labels: pl.Series, counts: Array, are_counted: bool) -> Array:
    codes, slots, starts = _hash_runs(labels)
    lengths = np.diff(np.append(starts, len(codes)))
    alphabet = np.bitwise_or.reduceat(np.uint64(1) << np.where(codes > 96, codes - 96, codes), starts)
    distinct = np.unpackbits(alphabet.view(np.uint8)).reshape(-1, 64).sum(1)
    columns = [lengths - 1, distinct / lengths]
    columns += [labels.str.count_matches(pattern).to_numpy() / lengths for pattern in _PATTERNS.values()]
    has_digits, has_others = (labels.str.contains(pattern).to_numpy() for pattern in (r"\d", "[g-z]"))
    # What the label would cost if it were drawn at random from letters, from hex digits, or from both.
    by_chance = (lengths - 1) * np.log(np.where(has_digits, np.where(has_others, 36, 16), 26))
    ends = float(counts[slots[0][-1]])
    chance, context = np.full(len(codes), 1 / _SYMBOLS), np.full(len(codes), ends * 10)
    for slot in slots:
        seen = counts[slot].astype(np.float64)
        if are_counted:
            _, run, own = np.unique(np.repeat(starts, lengths) << _SLOT_BITS | slot, False, True, True)
            seen -= own[run]
        chance = (np.minimum(seen, context) + _PRIOR * chance) / (context + _PRIOR)
        cost = np.add.reduceat(-np.log(chance), starts)
        unseen, logs = (np.add.reduceat(each, starts) for each in ((seen == 0) * 1.0, np.log1p(seen)))
        columns += [cost / lengths, cost - by_chance, unseen / lengths, logs / lengths]
        context = np.roll(seen, 1)
        context[starts] = ends
    return np.column_stack(columns).astype(np.float32)


@dataclass(frozen=True)
class Spelling:
    """The model of generated names: its scorer, and the counts of runs of characters in chosen names."""

    scorer: Scorer
    counts: Array

    @classmethod
    def of(cls, model: Model) -> Self:
        """Load the scorer and the counts of a model folder."""
        scorer = load_scorer(model, len(FEATURES))
        with explain_load_errors(model):
            return cls(scorer, scorer.arrays["run_counts"].reshape(1 << _SLOT_BITS))

    def compute_scores(self, labels: pl.Series) -> Array:
        """Return how much each label looks generated, from 0 to 1."""
        return self.scorer.compute_scores(compute_features(labels, self.counts))

    def measure_costs(self, labels: pl.Series) -> Array:
        """Return the nats that a character of each label takes to predict from the two before it."""
        return compute_features(labels, self.counts)[:, FEATURES.index("mean_cost_3")]
