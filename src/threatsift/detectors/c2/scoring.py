"""From graded signs to scores. Several weak channels of one host within minutes add up to one finding."""

import numpy as np
import polars as pl

from threatsift._util.arrays import Array, sigmoid
from threatsift._util.times import HOUR_US, MINUTE_US
from threatsift.detectors.c2.evidence.connections import SERVER
from threatsift.detectors.c2.first_signs import regrade_as_fitted
from threatsift.detectors.c2.signs import TRAITS
from threatsift.detectors.c2.weights import Weights
from threatsift.tables.columns import Columns
from threatsift.tables.grouping import are_repeated

col = pl.col
# A channel that scores less than this adds nothing to another.
WEAK = 0.12
_WITHIN_US = 10 * MINUTE_US
# Programs that poll all day also begin together, when the computer starts.
_LONGEST_US = 2 * HOUR_US
_MOST_COMPANIONS = 2
_SCORE = 1 / (1 + (-col("log_odds")).exp())
# A page full of advertisements visits several doubtful names within minutes, so names alone do not add up.
_OF_NAMES = ("rare_name", "generated_name", "abused_suffix", "dynamic_dns", "open_service")
_ACTS_ODDLY = pl.max_horizontal(name for name in TRAITS if name not in _OF_NAMES) >= 0.5
_COMPANION = ("score", "name", *SERVER, "port")


def score_alone(graded: Columns, weights: Weights) -> Columns:
    """Add each channel's `log_odds` and `score`, by its own signs."""
    graded = regrade_as_fitted(graded, weights)
    log_odds = weights.add_up(graded)
    return graded.add(log_odds=log_odds, score=sigmoid(log_odds))


def may_reach(scores: Array, clients: Array, least: float) -> Array:
    """Tell which channels have the `least` score, or might get it or give it together with another of their host."""
    is_wanted, weak = scores >= least, np.flatnonzero(scores >= WEAK)
    is_wanted[weak] |= are_repeated([clients[weak]])
    return is_wanted


def raise_scores(channels: pl.DataFrame, by: pl.Expr) -> pl.DataFrame:
    """Add to the log-odds of scored channels."""
    return channels.with_columns(col("log_odds") + by.fill_null(0)).with_columns(score=_SCORE)


def add_company(channels: pl.DataFrame, weights: Weights) -> pl.DataFrame:
    """Raise the strongest of each host's weak channels by those that began within minutes, its `companions`.

    A stealer fetches its parts, asks for its address, sends once and is gone, and no single step says much.
    """
    if not weights.company or (channels["score"] >= WEAK).sum() < 2:
        return channels.with_columns(companions=None)
    weak = _list_weak_channels(channels)
    own = weak.filter("acts_oddly").select("channel", "client", "slot", "first_us", "party", "rank")
    near = pl.concat(weak.with_columns(col("slot") + step) for step in (-1, 0, 1))
    pairs = near.join(own, ["client", "slot"], suffix="_own")
    pairs = pairs.filter((col("first_us") - col("first_us_own")).abs() <= _WITHIN_US)
    pairs = pairs.filter((col("rank") >= col("rank_own")).all().over("channel_own"), col("party") != col("party_own"))
    pairs = pairs.sort("rank").unique(["channel_own", "party"], keep="first", maintain_order=True)
    companions = pairs.group_by(channel="channel_own").agg(companions=pl.struct(_COMPANION).head(_MOST_COMPANIONS))
    channels = channels.join(companions, "channel", "left", maintain_order="left")
    theirs = col("companions").list.eval(pl.element().struct["score"]).list.sum()
    return raise_scores(channels, weights.company * theirs)


def _list_weak_channels(channels: pl.DataFrame) -> pl.DataFrame:
    """Return the strongest few of each host and slot of time, with their `rank`. Others could not matter."""
    site = pl.when("is_named").then("site_key").otherwise("peer")
    weak = channels.filter(col("score") >= WEAK, col("last_us") - col("first_us") <= _LONGEST_US, swept=0).select(
        *("channel", "client", "first_us", *_COMPANION),
        acts_oddly=_ACTS_ODDLY,
        party=pl.struct(site, "port").hash(),
        slot=col("first_us") // _WITHIN_US,
    )
    weak = weak.sort("acts_oddly", *_COMPANION, descending=True).with_row_index("rank")
    weak = weak.unique(["client", "party", "slot"], keep="first", maintain_order=True)
    return weak.filter(pl.int_range(pl.len()).over("client", "slot") <= _MOST_COMPANIONS)
