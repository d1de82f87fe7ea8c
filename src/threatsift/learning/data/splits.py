"""Ways to hold data out. Each yields folds whose two sides share nothing that the split is about."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, train_test_split

from threatsift._util.arrays import Array
from threatsift.errors import InputError


class Fold(NamedTuple):
    """The positions of the rows to learn from, and of those to test on."""

    name: str
    train: Array
    test: Array


def find_distinct(rows: Array, labels: Array) -> Array:
    """Return the first position of each distinct row. Where copies disagree, take one with the majority's label."""
    groups = _number_copies(rows)
    majority = np.bincount(groups, labels) * 2 > np.bincount(groups)
    agreeing = np.flatnonzero(labels.astype(bool) == majority[groups])
    return np.sort(agreeing[np.unique(groups[agreeing], return_index=True)[1]])


def find_highest_accuracy(rows: Array, labels: Array) -> float:
    """Return the accuracy that no model can pass, since it gives all the copies of a row one label."""
    groups = _number_copies(rows)
    attacks = np.bincount(groups, labels)
    return float(np.maximum(attacks, np.bincount(groups) - attacks).sum() / len(labels))


def _number_copies(rows: Array) -> Array:
    """Return a number for each row, which only its copies share."""
    rows = np.ascontiguousarray(np.nan_to_num(rows + 0.0, nan=-np.inf, posinf=-np.inf, neginf=-np.inf))
    return np.unique(rows.view(np.dtype((np.void, rows.strides[0]))).ravel(), return_inverse=True)[1]


def hold_out(labels: Array, share: float = 0.2, seed: int = 0) -> Fold:
    """Set a random share of the rows aside, with the classes in proportion."""
    size = max(2, round(share * len(labels)))
    return Fold(
        "held out", *train_test_split(np.arange(len(labels)), test_size=size, stratify=labels, random_state=seed)
    )


def split_stratified(labels: Array, folds: int = 5, seed: int = 0) -> Iterator[Fold]:
    """Yield random folds, each with the classes in proportion."""
    for number, sides in enumerate(StratifiedKFold(folds, shuffle=True, random_state=seed).split(labels, labels), 1):
        yield Fold(f"fold {number}", *sides)


def split_by_group(labels: Array, groups: Array, folds: int = 5, seed: int = 0) -> Iterator[Fold]:
    """Yield folds that keep each group on one side."""
    names, codes = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        raise InputError("a grouped split needs at least two groups")
    splitter = StratifiedGroupKFold(min(folds, len(names)), shuffle=True, random_state=seed)
    for number, (train, test) in enumerate(splitter.split(labels, labels, codes), 1):
        if len(test):
            yield Fold(f"fold {number}", train, test)


def split_by_time(times: Array, share: float = 0.3) -> Fold:
    """Set the latest share of the rows aside."""
    earlier = times <= np.quantile(times, 1 - share)
    return Fold("latest rows", np.flatnonzero(earlier), np.flatnonzero(~earlier))


def leave_each_out(groups: Array) -> Iterator[Fold]:
    """Yield a fold for each group, which tests on that group alone."""
    for group in np.unique(groups):
        yield Fold(str(group), np.flatnonzero(groups != group), np.flatnonzero(groups == group))


def leave_families_out(labels: Array, families: Array, least_rows: int = 1, seed: int = 0) -> Iterator[Fold]:
    """Yield a fold for each attack family, which tests on that family and on a fifth of the benign rows."""
    attack = labels.astype(bool)
    benign_test = ~attack & (np.random.default_rng(seed).random(len(labels)) < 0.2)
    for family, count in zip(*np.unique(families[attack], return_counts=True), strict=True):
        if count >= least_rows:
            test = benign_test | (attack & (families == family))
            yield Fold(str(family), np.flatnonzero(~test), np.flatnonzero(test))


def sample(count: int, most: int | None, seed: int = 0) -> Array:
    """Draw at most `most` of `count` positions, and return them in order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])
