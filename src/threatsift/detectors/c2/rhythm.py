"""How regularly the connections of each group begin."""

import polars as pl

RHYTHM = ("beats", "regularity", "interval_s", "jitter_s", "bounded_gaps")
# Connections this close together are one check-in. The second pause is for check-ins made of several.
_PAUSES_S = (0.25, 10)
_TOLERANCE, _WIDE_TOLERANCE = 0.35, 0.6


def rhythms(starts: pl.DataFrame, key: str) -> pl.DataFrame:
    """`starts` is sorted by `key` and `start_us`. `beats` counts the gaps that keep the usual interval.

    `bounded_gaps` is the share that stay within a wider band, as those of a sleep with much jitter do.
    """
    both = pl.concat(_rhythm(starts, key, pause_s) for pause_s in _PAUSES_S)
    # Random arrivals keep their median gap a third of the time, so only what exceeds that counts.
    merit = pl.col("beats").clip(upper_bound=30) * (pl.col("regularity") - 0.4)
    return both.sort(merit, "interval_s").unique(key, keep="last")


def _rhythm(starts: pl.DataFrame, key: str, pause_s: float) -> pl.DataFrame:
    gap = pl.when(pl.col(key) == pl.col(key).shift()).then(pl.col("start_us").diff() / 1e6)
    gaps = starts.select(key, "start_us").filter((gap > pause_s).fill_null(True)).select(key, gap=gap).drop_nulls()
    gaps = gaps.with_columns(interval_s=pl.col("gap").median().over(key))
    ratio = pl.col("gap") / pl.col("interval_s")
    on_beat = (ratio - 1).abs() <= _TOLERANCE
    # A missed beat or two leaves a gap that is a multiple.
    skipped = ((ratio - ratio.round()).abs() <= _TOLERANCE) & ratio.is_between(1.5, 3.5)
    gaps = gaps.with_columns(
        bounded_gaps=(ratio - 1).abs() <= _WIDE_TOLERANCE,
        beats=on_beat,
        regularity=on_beat + 0.6 * skipped,
        jitter_s=(pl.col("gap") - pl.col("interval_s")).abs(),
    )
    return gaps.group_by(key).agg(
        pl.col("beats").sum(),
        pl.col("regularity").mean(),
        pl.col("interval_s").first(),
        pl.col("jitter_s").median(),
        pl.col("bounded_gaps").mean(),
    )
