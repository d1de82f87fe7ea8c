"""What a host name says by itself: whose site it is, whether that is well known, and whether anyone can have one."""

import re

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.threads import cache_once
from threatsift.names.defanging import refang
from threatsift.names.lists import POPULAR_SITES, place_pattern, read_names
from threatsift.names.matching import match_all
from threatsift.names.name_sets import NameSet
from threatsift.names.suffixes import has_known_ending, split_suffixes
from threatsift.names.urls.parsing import parse_url

_LOCAL = r"^[^.]*$|\.(local|lan|home|internal|corp|localdomain|intranet|arpa)$"
_RESERVED = ("example", "test", "invalid", "localhost")
# What a pair of letters costs in an ordinary name, in nats.
_USUAL_COST = 3.0
_FEW_NAMES, _MOST_REMEMBERED = 2000, 30_000
_TRUTHS = (
    "is_shared", "is_popular", "is_open_service", "is_dynamic", "has_abused_suffix", "is_local_name",
    "has_unknown_suffix",
)  # fmt: skip
_HOST_FACTS = pl.Schema(
    dict.fromkeys(("name", "site", "suffix"), pl.String) | dict.fromkeys(_TRUTHS, pl.Boolean) | {"surprise": pl.Float64}
)
# The facts of the names that were described lately, as rows.
_described: dict[str, tuple[object, ...]] = {}


def add_sites(names: pl.DataFrame) -> pl.DataFrame:
    """Add the `site` (the registered domain) and the `suffix` of each lower-case name, and whether that `is_shared`."""
    return names.with_columns(**split_suffixes(names["name"])._asdict())


def read_domain(text: str) -> str | None:
    """Return a domain in ASCII, as a user may have typed it. Return None for an address or a bare public suffix."""
    text = refang(text).removeprefix("*").lstrip(".@")
    url = parse_url(text if "://" in text else f"http://{text}")
    if not url or not re.fullmatch(r"([a-z0-9_-]+\.)+[a-z][a-z0-9-]+", url.host):
        return None
    name = url.host.removeprefix("www.")
    return None if split_suffixes(pl.Series([name])).suffix[0] == name else name


def describe_hosts(names: pl.Series) -> pl.DataFrame:
    """Return a row for each distinct name. Where anyone can publish, a name is not popular for its provider's sake."""
    names = names.drop_nulls().unique()
    if not 0 < len(names) <= _FEW_NAMES:
        return _describe_distinct(names)
    # Each detector asks about the same names, window after window, and describing even one takes thirty queries.
    known = {name: _described.get(name) for name in names.to_list()}
    if new := [name for name, facts in known.items() if facts is None]:
        found = dict(zip(new, _describe_distinct(pl.Series(new)).rows(), strict=True))
        if len(_described) > _MOST_REMEMBERED:
            _described.clear()
        _described.update(found)
        known |= found
    return pl.DataFrame(list(zip(*known.values(), strict=True)), _HOST_FACTS, orient="col")


def _describe_distinct(names: pl.Series) -> pl.DataFrame:
    rows = add_sites(names.to_frame("name"))
    name, suffix = rows["name"], rows["suffix"]
    is_open, is_local = match_all(name, place_pattern("open_services")), match_all(name, _LOCAL)
    return rows.with_columns(
        is_popular=~is_open & _load_popular_sites().holds(rows["site"]),
        is_open_service=is_open,
        is_dynamic=rows["is_shared"] & match_all(suffix, place_pattern("dynamic_suffixes")),
        has_abused_suffix=match_all(suffix, place_pattern("abused_suffixes")),
        is_local_name=is_local,
        has_unknown_suffix=~(is_local | suffix.is_in(_RESERVED) | has_known_ending(suffix)),
        surprise=_measure_surprise(rows["site"]),
    )


@cache_once
def _load_popular_sites() -> NameSet:
    return NameSet(read_names(POPULAR_SITES))


def _number_letter_pairs(sites: pl.Series) -> tuple[Array, Array]:
    """Return each pair of neighbouring characters in the sites' own labels as a number, and where each label begins."""
    labels = sites.str.extract(r"^([a-z0-9_-]*)").str.replace_all(r"\d", "0") + "."
    codes = np.frombuffer(("." + labels.str.join("").item()).encode(), np.uint8).astype(np.intp)
    return codes[:-1] * 128 + codes[1:], np.append(0, labels.str.len_bytes().cum_sum().to_numpy()).astype(np.intp)


@cache_once
def _compute_pair_costs() -> Array:
    counts = (
        np.bincount(_number_letter_pairs(_load_popular_sites().names)[0], minlength=128 * 128).reshape(128, 128) + 0.1
    )
    return np.asarray(-np.log(counts / counts.sum(1, keepdims=True))).ravel()


def _measure_surprise(sites: pl.Series) -> pl.Series:
    """Measure how much harder each label is to predict than those of popular sites, in nats."""
    pairs, starts = _number_letter_pairs(sites)
    return pl.Series(np.diff(np.append(0, np.cumsum(_compute_pair_costs()[pairs] - _USUAL_COST))[starts]))
