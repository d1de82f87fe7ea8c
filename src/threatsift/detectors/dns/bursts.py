"""Hosts that work through a list of made-up domains. A `strength` of 1 is just enough for an alert."""

from dataclasses import dataclass

import polars as pl

from threatsift._util.times import MINUTE_US
from threatsift.detectors.dns.lookups import HOST
from threatsift.detectors.dns.spelling import Spelling, extract_own_labels
from threatsift.models.folder import Model

col = pl.col
_FEWEST_FAILED, _FEWEST_DOMAINS = 8, 15


@dataclass(frozen=True)
class NameThresholds:
    """The scores that 2% and 0.1% of popular names reach."""

    odd_name: float
    generated_name: float

    def __post_init__(self) -> None:
        if not 0 <= self.odd_name <= self.generated_name:
            raise ValueError("the names' thresholds are out of order")


@dataclass(frozen=True)
class Sign:
    """A rule: within `minutes`, `count` of a host's new domains are `what`, and are this `share` of those `among`."""

    what: str
    among: str
    minutes: int
    count: int
    share: float


_SIGNS = (
    Sign("is_odd_failure", "is_failure", 60, _FEWEST_FAILED, 0.5),
    Sign("is_odd_failure", "is_failure", 1440, 20, 0.5),
    # Names made of words look ordinary, but hardly any of them exist.
    Sign("is_failure", "is_public", 10, 25, 0.75),
    Sign("is_failure", "is_public", 120, 60, 0.75),
    # Some resolvers answer for every name, and some logs have no response codes.
    Sign("is_generated", "is_public", 60, _FEWEST_DOMAINS, 0.6),
)


def find_bursts(sites: pl.DataFrame, model: Model) -> pl.DataFrame:
    """Return a row for each host that shows a sign, about the domains that gave it."""
    # A browser's random probe is asked bare, and again with each search suffix.
    bare = sites.filter(~col("site").str.contains(".", literal=True)).select(*HOST, own="site")
    sites = sites.filter("is_public").with_columns(is_failure=(col("failed") > 0) & (col("resolved") == 0))
    sites = sites.filter(
        (col("is_failure").sum().over(HOST) >= _FEWEST_FAILED) | (pl.len().over(HOST) >= _FEWEST_DOMAINS)
    )
    if sites.is_empty():
        return sites
    sites = sites.with_columns(own=extract_own_labels(sites["site"])).join(bare, [*HOST, "own"], "anti")
    labels, thresholds = sites["own"].unique(), model.read_parameters(NameThresholds)
    sites = sites.join(
        pl.DataFrame({"own": labels, "looks": Spelling.of(model).compute_scores(labels)}), "own"
    ).with_columns(
        is_odd_failure=col("is_failure") & (col("looks") >= thresholds.odd_name),
        is_generated=col("looks") >= thresholds.generated_name,
    )
    is_suspect = col("is_failure") | col("is_generated")
    sites = sites.filter(is_suspect.sum().over(HOST) >= _FEWEST_FAILED).sort("first_us", "site")
    if sites.is_empty():
        return sites
    sites = sites.with_columns(_measure_strength(sign).alias(str(number)) for number, sign in enumerate(_SIGNS))
    sites = sites.with_columns(strength=pl.max_horizontal(map(str, range(len(_SIGNS)))).max().over(HOST))
    is_evidence = pl.any_horizontal(_is_evidence(sign, col(str(number))) for number, sign in enumerate(_SIGNS))
    answered = col("is_generated") & (col("resolved") > 0)
    has_failures = col("is_failure").sum().over(HOST) >= _FEWEST_FAILED
    # Among failures, a generated name that does exist is likely the controller.
    is_near = col("first_us").is_between(
        col("first_us").filter("is_evidence").min().over(HOST) - MINUTE_US,
        col("first_us").filter("is_evidence").max().over(HOST) + MINUTE_US,
    )
    return (
        sites.filter(col("strength") > 0)
        .with_columns(is_evidence=is_evidence)
        .filter(col("is_evidence") | (answered & is_near))
        .with_columns(is_lead=answered & has_failures)
        .group_by(HOST)
        .agg(
            col("strength", "is_resolver", "last_us").max(),
            col("first_us").min(),
            col("source").first(),
            col("lookups").sum(),
            domains=pl.len(),
            failures=col("is_failure").sum(),
            odd=(col("looks") >= thresholds.odd_name).sum(),
            examples=col("site").head(10),
            answered=col("site").filter("is_lead").head(10),
            uids=col("uid").drop_nulls().unique(maintain_order=True).head(5),
        )
    )


def _measure_strength(sign: Sign) -> pl.Expr:
    """Measure a sign in the minutes that end at each domain."""
    found, among = (
        col(name).cast(pl.Int64).rolling_sum_by("first_us", f"{sign.minutes * MINUTE_US}i").over(HOST)
        for name in (sign.what, sign.among)
    )
    return pl.when(found >= sign.share * among).then(found / sign.count).otherwise(0)


def _is_evidence(sign: Sign, strength: pl.Expr) -> pl.Expr:
    """Tell whether a domain counts in a window that alerts, or else in the host's strongest."""
    window_end = pl.when(strength >= col("strength").clip(upper_bound=1)).then("first_us").backward_fill().over(HOST)
    return (col(sign.what) & (window_end - col("first_us") < sign.minutes * MINUTE_US)).fill_null(False)
