"""Which signs count: those that come in the numbers and at the pace that their entry in `signs` asks for."""

import polars as pl

from threatsift._util.times import MINUTE_US
from threatsift.detectors.spread.signs import ACTOR, LOGGED_ON, SIGNS, TARGET, get_property

col = pl.col
_FAILURES = ["wrong password", "unknown account"]
_MINUTES = get_property("minutes").cast(pl.Int64)


def drop_mistyped_logons(acts: pl.DataFrame) -> pl.DataFrame:
    """Drop the failed logons of a host on which most accounts get in, as they do on a terminal server or a gateway."""
    is_failure, accounts = col("sign").is_in(_FAILURES), col("item")
    failed, accepted = (accounts.filter(rows).n_unique() for rows in (is_failure, col("sign") == LOGGED_ON))
    return acts.filter(~is_failure | (failed > accepted).over(*ACTOR, "hour_number"))


def keep_numerous(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep the rows that belong to enough different items or targets within their sign's minutes."""
    value = pl.when(get_property("of") == "item").then(col("item").hash()).otherwise(pl.struct(TARGET).hash())
    rows = rows.filter(col("sign").is_in(list(SIGNS))).with_columns(value=value, fewest=get_property("fewest"))
    rows = rows.filter(col("value").n_unique().over(*ACTOR, "sign") >= col("fewest"))
    return rows.filter((col("fewest") == 1) | is_in_burst(rows, col("fewest"), _MINUTES)).drop("value", "fewest")


def is_in_burst(rows: pl.DataFrame, fewest: pl.Expr, minutes: pl.Expr) -> pl.Series:
    """Tell which rows lie among `fewest` different values of `value`, of one actor and sign, within some minutes."""
    group, time_us, span_us = [*ACTOR, "sign"], col("first_us"), col("span_us")
    ordered = rows.select(*group, "value", "first_us", fewest=fewest, span_us=minutes * MINUTE_US).with_row_index()
    ordered = ordered.sort(*group, "first_us", "value")
    # Without the rows that repeat a value within the span, any rows within one span have different values.
    firsts = ordered.filter((time_us.diff().over(*group, "value") > span_us).fill_null(True))
    place = pl.int_range(pl.len())
    earlier = (place - col("fewest") + 1).clip(0)
    has_enough = place.over(group) + 1 >= col("fewest")
    ends = firsts.filter(has_enough, time_us - time_us.gather(earlier) <= span_us).select(*group, end_us="first_us")
    nearest = ordered.join_asof(
        ends, left_on="first_us", right_on="end_us", by=group, strategy="forward", check_sortedness=False
    )
    return nearest.sort("index").select((col("end_us") - time_us <= span_us).fill_null(False)).to_series()
