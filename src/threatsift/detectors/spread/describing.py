"""Signs in words: the identity, score and fields of one finding for each host and verdict."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from threatsift._util.phrases import format_count, format_duration, join_words, quote
from threatsift.detectors.interface import Described
from threatsift.detectors.spread.encryption import read_ending
from threatsift.detectors.spread.excuses import EXCUSES
from threatsift.detectors.spread.signs import ACTOR, ENCRYPTION, IMPLIED, MOVEMENT, SIGNS, TARGET, get_property
from threatsift.records.findings import utc_time
from threatsift.records.observables import of_address
from threatsift.traffic.addresses import make_address

col = pl.col
EXCUSED_SCORE = 0.3
_MOST_TARGETS, _MOST_ITEMS, _MOST_SHOWN = 100, 10, 3
# What each further sign adds to the score of the strongest, and the most that they can add.
_STEP, _MOST_ADDED = 0.01, 0.04
_USUAL_SHARE, _NEW_PATH_BONUS = 0.9, 0.05


def describe_signs(signs: pl.DataFrame, threshold: float) -> Iterator[Described]:
    """Describe each host's signs of each verdict. Where some have no excuse, those that have one are left out."""
    worth = pl.when(col("excuse").is_null()).then(get_property("score")).otherwise(EXCUSED_SCORE)
    signs, group = signs.with_columns(score=worth, verdict=get_property("verdict")), [*ACTOR, "verdict"]
    signs = signs.filter(col("excuse").is_null() | (col("score").max().over(group) <= EXCUSED_SCORE))
    ordered = _drop_implied(signs).sort(*group, -col("score"), "sign", "first_us", *TARGET, "item", "source")
    for rows in ordered.partition_by(group):
        identity, score, fields = _describe_host(rows)
        yield identity, _weigh_paths(score, rows, fields, threshold), fields


def _weigh_paths(score: float, rows: pl.DataFrame, fields: dict[str, Any], threshold: float) -> float:
    """Add to the fields what the memory knows of the targets, and return a score that never falls out of alerting."""
    usual, new = (rows.filter(path=path).n_unique(TARGET) for path in ("usual", "new"))
    if usual or new:
        fields["details"] |= {"usual_targets": usual, "new_targets": new}
    if (rows["path"] == "usual").sum() >= _USUAL_SHARE * rows.height:
        fields["reasons"] += (f"it reached {format_count(usual, 'target')} in this way on earlier days too",)
        return threshold + (score - threshold) / 10 if score >= threshold else score / 3
    if new:
        fields["reasons"] += (f"the path to {format_count(new, 'target')} is new",)
    return score + _NEW_PATH_BONUS if new else score


def _drop_implied(signs: pl.DataFrame) -> pl.DataFrame:
    """Drop a sign that only repeats, on most of its targets, what a command shows."""
    is_implied = col("sign").is_in(IMPLIED)
    is_command = (get_property("fewest") == 1) & (get_property("score") >= 0.7) & (col("verdict") == MOVEMENT)
    signs = signs.with_columns(has_command=is_command.any().over(*ACTOR, *TARGET))
    return signs.filter(~is_implied | (col("has_command").mean().over(*ACTOR, "sign") <= 0.5))


def _describe_host(rows: pl.DataFrame) -> Described:
    best, by_sign = rows.row(0, named=True), rows.partition_by("sign")
    actor, verdict = str(make_address(best["src_high"], best["src_low"])), best["verdict"]
    targets, count = _list_targets(rows), rows.n_unique(TARGET)
    names = [each["sign"][0] for each in by_sign]
    reasons = [_explain_sign(each) for each in by_sign]
    reasons += [f"this is probably honest: {EXCUSES[name]}" for name in rows["excuse"].drop_nulls().unique().sort()]
    first = rows.sort("first_us", "source").row(0, named=True)
    title = _put_in_words(by_sign[0])
    fields = {
        "subject": actor,
        "peer": targets[0] if count == 1 else None,
        "verdict": verdict,
        "kind": verdict,
        "host": actor,
        "ports": tuple(rows["dst_port"].filter(rows["dst_port"] > 0).unique().sort().head(_MOST_ITEMS)),
        "victims": tuple(targets) if verdict == MOVEMENT else (),
        "title": title[0].upper() + title[1:],
        "reasons": tuple(reasons),
        "details": {
            "signs": names,
            "techniques": list(dict.fromkeys(SIGNS[name].technique for name in names)),
            "targets": count,
            "top_targets": targets,
            **_list_items(by_sign),
            "excuse": best["excuse"],
        },
        # An allow-list matches any one observable, so one of several targets must not be among them.
        "observables": (
            of_address(actor, "host"),
            *(of_address(each, "peer") for each in targets if count == 1),
        ),
        "start": utc_time(first["first_us"]),
        "end": utc_time(int(rows["last_us"].to_numpy().max())),
        "source": first["source"],
    }
    return (verdict, actor), best["score"] + min(_STEP * (len(names) - 1), _MOST_ADDED), fields


def _put_in_words(rows: pl.DataFrame) -> str:
    """Say what the rows of one sign show."""
    sign, count = SIGNS[rows["sign"][0]], rows.n_unique(TARGET)
    targets = _list_targets(rows)[0] if count == 1 else format_count(count, "host")
    return sign.phrase.format(targets=targets, items=format_count(rows["item"].n_unique(), sign.noun or ""))


def _explain_sign(rows: pl.DataFrame) -> str:
    sign, reason = SIGNS[rows["sign"][0]], f"it {_put_in_words(rows)}"
    if sign.fewest > 1:
        times_us = rows["first_us"].to_numpy()
        reason += f" within {format_duration((times_us.max() - times_us.min()) / 1e6)}"
    if sign.noun:
        return f"{reason}: {_list_some([quote(item) for item in rows['item'].unique(maintain_order=True).head(4)])}"
    targets = _list_targets(rows)
    if len(targets) > 1:
        return f"{reason}: {_list_some(targets)}"
    reason += f", in {format_count(int(rows['count'].sum()), 'request')}"
    is_stranger = rows["sign"][0] == "replication" and rows["excuse"][0] is None
    return f"{reason}, and nothing shows it to be a domain controller" if is_stranger else reason


def _list_some(items: list[str]) -> str:
    return join_words(items if len(items) <= _MOST_SHOWN else [*items[:_MOST_SHOWN], "others"])


def _list_targets(rows: pl.DataFrame) -> list[str]:
    """List the first targets, in the order in which they were reached."""
    firsts = rows.sort("first_us", *TARGET)[TARGET].unique(maintain_order=True).head(_MOST_TARGETS)
    return [str(make_address(high, low)) for high, low in firsts.iter_rows()]


def _list_items(by_sign: list[pl.DataFrame]) -> dict[str, Any]:
    """List the first programs, files, accounts, services and notes, and the commonest new ending."""
    items: dict[str, Any] = {}
    for rows in by_sign:
        name, sign = rows["sign"][0], SIGNS[rows["sign"][0]]
        if sign.noun:
            items.setdefault(f"{sign.noun}s", rows["item"].unique(maintain_order=True).head(_MOST_ITEMS).to_list())
        if sign.verdict == ENCRYPTION and name in ("renamed", "replaced"):
            items.setdefault("ending", rows.select(read_ending("item").mode().min()).item())
    return items
