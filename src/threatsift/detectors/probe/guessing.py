"""Which logins are guesses: many on one server, a few on each of many, or a few from each of many addresses."""

from collections.abc import Callable

import polars as pl

from threatsift.detectors.probe.contacts import ACTOR, TARGET
from threatsift.detectors.probe.limits import Limits
from threatsift.detectors.probe.logins import SLOT_US, WEB, look_up_service

col = pl.col
LOGIN = ["service", "login"]
_PAIR = [*ACTOR, *TARGET, "dst_port", *LOGIN]
_WEB_FACTOR = 5
_FEWEST_OF_MEMBER = 3
_FAILING_SHARE = 0.8
# Guesses differ only in the name and the password, so their sessions are much of a size.
_MOST_SIZE_SPREAD = 0.25
# A poller, or a job with an old password, keeps one pace for hours.
_FEWEST_STEADY_SLOTS, _MOST_STEADY_PER_SLOT = 12, 60


def find_guesses(slots: pl.DataFrame, looked_up: Callable[[], pl.Expr], limits: Limits) -> pl.DataFrame:
    """Return a row for each actor and server. `succeeded` marks a right guess, and `in_campaign` a crowd."""
    fewest = min(limits.failed_logins, limits.short_sessions)
    if slots.is_empty() or slots.select(pl.sum_horizontal("passwords", "short").sum()).item() < fewest:
        return pl.DataFrame()
    slots = _keep_best_evidence(slots)
    is_outward = col("src_is_local") & ~col("dst_is_local")
    if slots.select(is_outward.any()).item():
        # Short sessions with a service that was asked for by name are its ordinary use, as with git or a mailbox.
        slots = slots.filter(~is_outward | (col("failed") > 0) | col("by_log") | ~looked_up())
    pairs = _measure(slots, _PAIR).with_columns(
        is_guesser=_is_guessing(limits), all_logins=col("count").sum().over(LOGIN)
    )
    sprayers = _measure(slots, [*ACTOR, *LOGIN]).filter(_is_spraying(limits))
    pairs = pairs.join(sprayers.select(*ACTOR, *LOGIN, is_sprayer=True), [*ACTOR, *LOGIN], "left")
    pairs = pairs.with_columns(col("is_guesser") | col("is_sprayer").fill_null(False))
    pairs = pairs.with_columns(succeeded=col("is_guesser") & _has_succeeded(limits))
    pairs = pairs.filter((col("attempts") > 0) | col("succeeded"))
    return _mark_campaigns(pairs, limits).filter(col("is_guesser") | col("in_campaign"))


def _keep_best_evidence(slots: pl.DataFrame) -> pl.DataFrame:
    """Keep the log's logins if it knows the outcome of half of the sessions, and else those guessed from flows."""
    logged, seen = ((col("count") * (col("by_log") == by_log)).sum().over(_PAIR) for by_log in (True, False))
    slots = slots.with_columns(col("src_is_local").any().over(ACTOR), col("dst_is_local").any().over(TARGET))
    return slots.filter(col("by_log") == (2 * logged >= seen)).with_columns(attempts=col("failed") + col("short"))


def _measure(slots: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    sums = col("count", "attempts", "failed", "short", "passwords", "accepted", "size", "size_squared").sum()
    same = (
        sums,
        col("src_is_local", "dst_is_local", "by_log").any(),
        col("first_us", "accepted_us", "source").min(),
        col("last_us").max(),
    )
    slots = slots.with_columns(targets=pl.struct(TARGET).hash().filter(col("attempts") > 0).n_unique().over(keys))
    per_slot = slots.group_by(*keys, "slot").agg(*same, col("targets").first())
    busy = col("slot").filter(col("attempts") > 0)
    measured = per_slot.group_by(keys).agg(
        *same,
        col("targets").first(),
        peak=col("attempts").max(),
        busy_slots=busy.len(),
        longest_pause=busy.sort().diff().max(),
        shortest_pause=busy.sort().diff().min(),
        before_accepted=col("attempts").filter(col("first_us") < col("accepted_us").min()).sum(),
    )
    mean = col("size") / col("short")
    return measured.with_columns(
        is_failing=col("attempts") >= _FAILING_SHARE * col("count"),
        is_alike=(col("size") == 0) | (col("size_squared") / col("short") <= (1 + _MOST_SIZE_SPREAD**2) * mean**2),
        is_steady=(col("busy_slots") >= _FEWEST_STEADY_SLOTS)
        & (col("longest_pause") <= col("shortest_pause") + 1)
        & (col("peak") <= 2 * col("attempts") / col("busy_slots"))
        & (col("peak") <= _MOST_STEADY_PER_SLOT * col("targets")),
    )


def _is_guessing(limits: Limits) -> pl.Expr:
    """Tell who guesses. An outsider may take its time. Our own hosts, and busy services, must show a burst."""
    is_outsider, is_web = ~col("src_is_local"), col("service") == WEB
    fewest = limits.failed_logins * (1 + is_web)
    is_many = (col("failed") >= fewest) | (col("passwords") >= 3 * fewest)
    is_burst = (col("peak") >= pl.min_horizontal(fewest, "failed")) & ~col("is_steady")
    by_log = is_many & (is_burst | (is_outsider & ~(is_web & col("is_steady"))))
    factor = look_up_service("factor").fill_null(_WEB_FACTOR)
    is_patient = is_outsider & ((factor == 1) | (col("service") == "SMB"))
    is_many = (
        pl.when(is_patient)
        .then(col("short") >= limits.short_sessions)
        .otherwise(col("peak") >= limits.short_sessions * factor)
    )
    return col("is_failing") & (by_log | (is_many & col("is_alike") & ~col("is_steady")))


def _is_spraying(limits: Limits) -> pl.Expr:
    by_log = (col("targets") >= limits.failed_logins) & (col("failed") >= limits.failed_logins)
    by_sizes = (col("targets") >= limits.short_sessions) & col("is_alike") & (col("service") != WEB)
    return col("is_failing") & ~col("is_steady") & (by_log | by_sizes)


def _has_succeeded(limits: Limits) -> pl.Expr:
    """Tell whether a login was accepted after the guesses. One before them would be by its rightful user."""
    is_rare = col("accepted") <= (1 - _FAILING_SHARE) * col("count")
    tried = col("attempts") > 0
    began, ended = col("first_us").filter(tried).min(), col("last_us").filter(tried).max() + SLOT_US
    is_sprayed = col("is_sprayer") & col("accepted_us").is_between(began, ended, "right").over(*ACTOR, *LOGIN)
    return ((col("before_accepted") >= limits.failed_logins // 2) & is_rare) | is_sprayed.fill_null(False)


def _mark_campaigns(pairs: pl.DataFrame, limits: Limits) -> pl.DataFrame:
    """Mark the crowds of outsiders on one kind of login. Behind a CDN, one attacker has many addresses."""
    pairs = pairs.with_columns(is_outsider=~col("src_is_local") & ~col("succeeded").any().over(*ACTOR, *LOGIN))
    is_outsider = col("is_outsider")
    is_member = is_outsider & (col("is_guesser") | (col("is_failing") & (col("failed") >= _FEWEST_OF_MEMBER)))

    def count_actors(among: pl.Expr) -> pl.Expr:
        return pl.struct(ACTOR).hash().filter(among).n_unique()

    failed = col("failed").filter(is_member).sum()
    # On a busy site some users always fail, but most succeed.
    is_spread = (
        (count_actors(is_member) >= limits.campaign_actors)
        & (failed >= limits.campaign_logins)
        & (failed >= col("all_logins").first() / 2)
    )
    is_crowd = count_actors(is_outsider & col("is_guesser")) >= limits.campaign_actors
    # One address that keeps a slow, steady pace may be a monitor. Many whose sessions are all alike share one tool.
    is_slow = is_outsider & col("is_failing") & (col("short") >= _FEWEST_OF_MEMBER) & (look_up_service("factor") == 1)
    short, size, size_squared = (col(name).filter(is_slow).sum() for name in ("short", "size", "size_squared"))
    is_botnet = (
        (count_actors(is_slow) >= 2 * limits.campaign_actors)
        & (short >= limits.campaign_logins)
        & (size_squared / short <= (1 + _MOST_SIZE_SPREAD**2) * (size / short) ** 2)
    )
    in_campaign = (is_member & (is_spread | is_crowd).over(LOGIN)) | (is_slow & is_botnet.over(LOGIN))
    return pairs.with_columns(in_campaign=in_campaign.fill_null(False))
