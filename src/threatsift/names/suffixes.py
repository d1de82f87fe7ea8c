"""The Public Suffix List, applied to whole columns of host names.

`lists/public-suffixes.txt.gz` is the file from publicsuffix.org, compressed and otherwise unchanged.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from threatsift._util.threads import cache_once
from threatsift.names.lists import read_names, read_text
from threatsift.names.name_sets import NameSet

SUFFIX_LIST = "public-suffixes.txt.gz"
_MOST_RULE_LABELS = 7


class Split(NamedTuple):
    """For each name: its registered domain, its public suffix, and whether anyone can get a name under that."""

    site: pl.Series
    suffix: pl.Series
    is_shared: pl.Series


@dataclass(frozen=True)
class _Rules:
    every: NameSet
    # The rules of the list's private part, under which a company hands out names.
    shared: NameSet
    # Names that are registered although a wildcard covers them, such as city.kawasaki.jp.
    exceptions: NameSet
    # The last two labels of each rule that has several.
    endings: NameSet
    top_level_domains: NameSet


@cache_once
def _load_rules() -> _Rules:
    registries, private = (
        {rule if rule.isascii() else rule.encode("idna").decode() for rule in re.findall(r"\n([^\s/]\S*)", part)}
        for part in read_text(SUFFIX_LIST).split("// ===BEGIN PRIVATE DOMAINS===")
    )
    shared = (private - registries) | set(read_names("more-suffixes.txt"))
    every = NameSet(registries | shared)
    return _Rules(
        every,
        NameSet(shared),
        exceptions=NameSet(every.names.str.extract("^!(.*)").drop_nulls()),
        endings=NameSet(every.names.str.extract(r"[^.]+\.[^.]+$", 0).drop_nulls().unique()),
        top_level_domains=NameSet(every.names.str.extract(r"[^.]+$", 0).unique()),
    )


def split_suffixes(names: pl.Series) -> Split:
    """Find the longest rule for each lower-case name. A name that no rule covers has its last label as its suffix."""
    labels, endings = names.str.split("."), _load_rules().endings
    suffix, site = (labels.list.tail(length).list.join(".") for length in (1, 2))
    split = Split(site, suffix, pl.zeros(len(names), pl.Boolean, eager=True))
    # Few names end as a rule of several labels does, and only those need the search.
    at = np.flatnonzero((endings.holds(site) | endings.holds("*." + suffix)).to_numpy())
    if len(at):
        found = _apply_longer_rules(labels[at], Split(*(column[at] for column in split)))
        for column, part in zip(split, found, strict=True):
            column.scatter(at, part)
    return split


def has_known_ending(names: pl.Series) -> pl.Series:
    """Say for each name whether its last label is a top-level domain."""
    return _load_rules().top_level_domains.holds(names.str.split(".").list.last())


def _apply_longer_rules(labels: pl.Series, split: Split) -> Split:
    """Try each name's last two labels as its suffix, then its last three, and so on."""
    rules, (site, suffix, is_shared) = _load_rules(), split
    shorter, tail = suffix, site
    for length in range(2, _MOST_RULE_LABELS + 1):
        has_more_labels = tail != shorter
        if not has_more_labels.any():
            break
        longer, wildcard = labels.list.tail(length + 1).list.join("."), "*." + shorter
        fits = ((rules.every.holds(tail) | rules.every.holds(wildcard)) & has_more_labels).fill_null(False)
        if fits.any():
            is_exception = rules.exceptions.holds(tail)
            site = tail.zip_with(is_exception, longer).zip_with(fits, site)
            suffix = shorter.zip_with(is_exception, tail).zip_with(fits, suffix)
            is_shared = (rules.shared.holds(tail) | rules.shared.holds(wildcard)).zip_with(fits, is_shared)
        shorter, tail = tail, longer
    return Split(site, suffix, is_shared)
