"""Which counts are floods, and how their slots join into incidents."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from threatsift.detectors.ddos.application import counts
from threatsift.detectors.ddos.application.counts import SLOT_S, SLOT_US, SOURCE, TARGET

col = pl.col
REQUEST_FLOOD, CONNECTION_FLOOD, SLOW_REQUESTS = "http-requests", "web-connections", "slow-requests"
RANDOM_SUBDOMAINS = "dns-random-subdomain"
QUIET_SLOTS = 6
_SURGE_FACTOR, _LEAST_HISTORY_SLOTS, _HISTORY_SLOTS = 10, 6, 30
# A rate under ten times a rule's that was there from the start, and for this long, is the target's usual load.
_USUAL_SLOTS = 180


class Rule(NamedTuple):
    """One way in which the counts of a slot make a flood."""

    vector: str
    kinds: tuple[int, ...]
    # In a slot: what a source must reach to be counted, and what those counted must reach together.
    each: int
    together: int
    holds: pl.Expr = pl.lit(True)
    # For what a busy service or a polling page can look like.
    needs_surge: bool = False
    # For a flood that shows in how long it lasts. No load of this sort is taken as usual.
    least_slots: int = 0


def _group_by_slot(value: pl.Expr) -> pl.Expr:
    return value.over(*TARGET, "slot")


_SAME_REQUEST = col("variety").bitwise_count_ones() <= 4
_SAME_PATH = col("path_variety").bitwise_count_ones() <= 4
# A visitor in a crowd also loads the page's images and scripts, at least when it arrives.
_NOTHING_ELSE = col("path_variety").bitwise_or().over(*TARGET, *SOURCE).bitwise_count_ones() <= 3
# A tool that gets past caches and filters makes up a new query and a new user agent for each request.
_DISGUISED = (col("variety").bitwise_count_ones() >= 12) & (col("agent_variety").bitwise_count_ones() >= 4)
_MANY_NAMES = _group_by_slot(col("variety").bitwise_or()).bitwise_count_ones() >= 62
_ANSWERED = _group_by_slot(col("answered").sum() * 10 >= col("count").sum())
_FAILED = _group_by_slot(col("failed").sum() * 2 >= col("answered").sum())
_REQUESTS = (counts.READS, counts.WRITES)
RULES = (
    Rule(REQUEST_FLOOD, (counts.READS,), 5 * SLOT_S, 5 * SLOT_S, _SAME_REQUEST),
    Rule(REQUEST_FLOOD, _REQUESTS, 50 * SLOT_S, 50 * SLOT_S, _SAME_PATH),
    Rule(REQUEST_FLOOD, _REQUESTS, counts.FEWEST, 100 * SLOT_S, _NOTHING_ELSE, needs_surge=True),
    Rule(REQUEST_FLOOD, _REQUESTS, 200 * SLOT_S, 200 * SLOT_S, needs_surge=True),
    Rule(REQUEST_FLOOD, _REQUESTS, 2 * SLOT_S, 2 * SLOT_S, _DISGUISED & _NOTHING_ELSE, least_slots=9),
    Rule(CONNECTION_FLOOD, (counts.CONNECTIONS,), 50 * SLOT_S, 50 * SLOT_S, _SAME_REQUEST),
    Rule(CONNECTION_FLOOD, (counts.CONNECTIONS,), 2 * SLOT_S, 20 * SLOT_S, _SAME_REQUEST, needs_surge=True),
    Rule(SLOW_REQUESTS, (counts.UNANSWERED,), 1, 50),
    Rule(SLOW_REQUESTS, (counts.TRICKLED, counts.TIMED_OUT), 20, 50),
    Rule(SLOW_REQUESTS, (counts.HELD,), 100, 100),
    Rule(RANDOM_SUBDOMAINS, (counts.LOOKUPS,), 0, 50 * SLOT_S, _MANY_NAMES & _ANSWERED & _FAILED),
    Rule(RANDOM_SUBDOMAINS, (counts.LOOKUPS,), 0, 200 * SLOT_S, _MANY_NAMES & _ANSWERED, needs_surge=True),
)
LEAST = min(rule.together * max(rule.least_slots, 1) for rule in RULES)
LEAST_LOOKUPS = min(rule.together for rule in RULES if counts.LOOKUPS in rule.kinds)


@dataclass(frozen=True)
class Flood:
    """One attack on one target."""

    vector: str
    # The counts of its sources, each with the `strength` of its slot: the count over what the rule needs.
    rows: pl.DataFrame


def find_floods(rows: pl.DataFrame, began_us: int) -> Iterator[Flood]:
    """Yield the floods among the counts. `began_us` is when the input began, before which nothing is known."""
    rows = rows.filter(col("count").sum().over("kind", *TARGET) >= LEAST)
    flooded: dict[str, list[pl.DataFrame]] = {}
    for rule in RULES:
        found = _apply_rule(rows, rule, began_us // SLOT_US)
        if found.height:
            flooded.setdefault(rule.vector, []).append(found)
    for vector, parts in flooded.items():
        found = pl.concat(parts).sort("slot", "strength").unique(["kind", *TARGET, *SOURCE, "slot"], keep="last")
        found = found.sort("example", "kind", descending=True, nulls_last=True)
        for part in _number_spells(found).partition_by(*TARGET, "spell"):
            if vector != RANDOM_SUBDOMAINS or _is_registered(part["name"][0]):
                yield Flood(vector, part)


def _is_registered(name: str) -> bool:
    """Tell whether somebody owns the name.

    Random names directly under `co.uk` are generated domains, and aim at nobody.
    """
    from threatsift.names.domains import add_sites

    return not add_sites(pl.DataFrame({"name": [f"label.{name}"]}))["site"].item().startswith("label.")


def _number_spells(rows: pl.DataFrame) -> pl.DataFrame:
    """Number each target's spells, which are its slots up to a pause."""
    is_new = (col("slot").diff() > QUIET_SLOTS + 1).fill_null(True)
    return rows.sort("slot", maintain_order=True).with_columns(spell=is_new.cum_sum().over(TARGET))


def _apply_rule(rows: pl.DataFrame, rule: Rule, first_slot: int) -> pl.DataFrame:
    """Return the counts that make a flood by this rule, each with the `strength` of its slot."""
    own = rows.filter(col("kind").is_in(rule.kinds))
    if own.is_empty() or not (own["count"] >= rule.each).any():
        return own.clear()
    counted = own.filter(col("count") >= rule.each, rule.holds)
    hot = counted.with_columns(strength=_group_by_slot(col("count").sum()) / rule.together).filter(col("strength") >= 1)
    if hot.is_empty():
        return hot
    spell = (*TARGET, "spell")
    hot = _number_spells(hot).with_columns(start=col("slot").min().over(spell), peak=col("strength").max().over(spell))
    slots = col("slot").n_unique().over(spell)
    is_usual = (col("start") <= first_slot + 1) & (slots >= _USUAL_SLOTS) & (col("peak") < _SURGE_FACTOR)
    # One slot may be a burst, unless it holds several slots' worth.
    is_more_than_a_burst = (slots >= 2) | (col("peak") >= 4)
    hot = hot.filter(slots >= rule.least_slots if rule.least_slots else is_more_than_a_burst & ~is_usual)
    if rule.needs_surge:
        # The slot just before the start may hold the flood's first seconds.
        known = (col("start") - 1 - first_slot).clip(0, _HISTORY_SLOTS)
        spells = hot.select(*spell, "start", "peak").unique().filter(known >= _LEAST_HISTORY_SLOTS - 1)
        loads = own.group_by(*TARGET, "slot").agg(col("count").sum())
        is_before = col("slot").is_between(col("start") - 1 - known, col("start") - 2)
        usual = ((col("count") * is_before).sum() / known.first()).alias("usual")
        spells = spells.join(loads, TARGET, nulls_equal=True).group_by(spell).agg(usual, col("peak").first())
        surges = spells.filter(col("peak") * rule.together >= _SURGE_FACTOR * col("usual"))
        hot = hot.join(surges, spell, "semi", nulls_equal=True)
    return hot.drop("spell", "start", "peak")


def drop_repeats(found: list[Flood]) -> list[Flood]:
    """Drop the floods that only repeat another.

    A slow attack also makes requests, and a request flood also makes connections, and the first of each pair says more.
    """
    for telling, lesser in ((SLOW_REQUESTS, REQUEST_FLOOD), (REQUEST_FLOOD, CONNECTION_FLOOD)):
        when = [*SOURCE, "slot"]
        parts = [each.rows[when] for each in found if each.vector == telling]
        if parts:
            known = pl.concat(parts).unique()
            found = [
                each
                for each in found
                if each.vector != lesser or 2 * each.rows.join(known, when, "semi").height < each.rows.height
            ]
    return found
