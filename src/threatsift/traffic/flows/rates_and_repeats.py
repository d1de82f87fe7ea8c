"""Making exported flows comparable: each has the samples that were taken and their rate, and is counted once."""

from functools import cached_property

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, kernel
from threatsift._util.prefetching import AHEAD, prefetch
from threatsift.tables.records import or_zero

col = pl.col
_COUNTS = [f"{side}_{count}" for side in ("fwd", "bwd") for count in ("packets", "ip_bytes")]
# Smaller factors, and fewer rows, can be common by chance.
_LEAST_FACTOR, _FEWEST_ROWS = 8, 10
_MOST_EXPORTERS = 10_000

_REPORT = np.dtype([("key", "u8"), ("exporter", "u8"), ("first_us", "i8"), ("last_us", "i8")])
_REPORTS, _WAYS = 1 << 20, 4
# How far two exporters' clocks and timeouts may differ.
_SLACK_US = 30_000_000


def split_samples(flows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Split flows into those that were counted in full and those that were sampled."""
    if "sampling" not in flows:
        return flows, flows.clear()
    is_sampled = or_zero(flows["sampling"]) > 1
    if is_sampled.all():
        return flows.clear(), flows
    if not is_sampled.any():
        return flows, flows.clear()
    return flows.filter(~is_sampled), flows.filter(is_sampled)


class SamplingRates:
    """Gives flows their `sampling`, and undoes a collector's scaling.

    `given` is the rate of the flows that state none.
    """

    def __init__(self, given: int | None) -> None:
        self._given = given
        # By exporter, for batches too small to show it again.
        self._factors: dict[str | None, int] = {}

    def apply(self, flows: pl.DataFrame) -> pl.DataFrame:
        """Return the flows with their sampling rate, and with the counts of the samples that were really taken."""
        if self._given:
            own = col("sampling") if "sampling" in flows else pl.lit(None, pl.UInt32)
            flows = flows.with_columns(sampling=pl.when(own > 1).then(own).otherwise(self._given).cast(pl.UInt32))
        for name, packets in _find_least_packets(flows):
            earlier = self._factors.pop(name, None)
            if packets < _LEAST_FACTOR:
                continue
            # Polars fails to filter some frames by a constant.
            is_own = col("exporter").eq_missing(name) if "exporter" in flows else pl.lit(True)
            factor = self._find_factor(flows.filter(is_own) if "exporter" in flows else flows, earlier)
            if factor > 1:
                flows = _undo_scaling(flows, is_own, factor)
                if len(self._factors) < _MOST_EXPORTERS:
                    self._factors[name] = factor
        return flows

    def _find_factor(self, flows: pl.DataFrame, earlier: int | None) -> int:
        """Return the factor by which a collector multiplied all counts, or 1."""
        common = int(np.gcd.reduce(flows.select(col(_COUNTS).fill_null(0)).to_numpy(), axis=None))
        if common < _LEAST_FACTOR:
            return 1
        # One sample takes no time, although a collector may round it up to a second.
        durations = flows.filter(col("fwd_packets") == common)["duration_us"]
        is_brief = 2 * (durations <= 1_000_000).sum() > len(durations)
        stated = flows["sampling"].drop_nulls().unique().to_list() if "sampling" in flows else []
        for known in (*stated, earlier):
            if known and known >= _LEAST_FACTOR and common % known == 0 and (common > known or is_brief):
                return int(known)
        # Sampling seldom catches both directions, so a program's identical exchanges are no multiplied samples.
        if 2 * (flows["bwd_packets"] > 0).sum() > flows.height:
            return 1
        # One count throughout, in flows that took some time, is a program that tries the same again and again.
        if len(durations) == flows.height and not durations.is_in([0, 1_000_000]).any():
            return 1
        is_shown = is_brief if flows.height >= _FEWEST_ROWS else 2 * (durations == 0).sum() > len(durations)
        return common if is_shown and common < 1 << 24 else 1


def _find_least_packets(flows: pl.DataFrame) -> list[tuple[str | None, int]]:
    """Return, for each exporter, the fewest packets that one of its flows sent, not counting 0."""
    if "exporter" in flows:
        least = col("fwd_packets").filter(col("fwd_packets") > 0).min()
        return flows.group_by("exporter").agg(least).drop_nulls("fwd_packets").rows()
    packets = flows["fwd_packets"].to_numpy()
    counts = packets[packets > 0]
    return [(None, int(counts.min()))] if len(counts) else []


def _undo_scaling(flows: pl.DataFrame, rows: pl.Expr, factor: int) -> pl.DataFrame:
    stated = col("sampling") if "sampling" in flows else None
    counts = col(*_COUNTS, "fwd_payload_bytes", "bwd_payload_bytes")
    return flows.with_columns(
        counts // pl.when(rows).then(factor).otherwise(1),
        sampling=pl.when(rows).then(factor).otherwise(stated).cast(pl.UInt32),
    )


class RepeatFilter:
    """Leaves out the flows that another exporter has already reported for the same time."""

    def __init__(self) -> None:
        self.count = 0

    @cached_property
    def _reports(self) -> Array:
        return np.zeros(_REPORTS, _REPORT)

    def remove(self, flows: pl.DataFrame) -> pl.DataFrame:
        """Return the flows that no other exporter has reported, and count the rest."""
        if "exporter" not in flows:
            return flows
        columns = flows.select(
            key=pl.struct("src_high", "src_low", "src_port", "dst_high", "dst_low", "dst_port", "protocol").hash(),
            exporter=col("exporter").hash(),
            first_us="start_us",
            last_us=col("start_us") + col("duration_us"),
        )
        is_repeat = np.zeros(flows.height, np.bool_)
        keys, exporters, firsts, lasts = (column.to_numpy(writable=True) for column in columns)
        _mark_repeats(keys, exporters, firsts, lasts, self._reports, is_repeat)
        self.count += int(is_repeat.sum())
        return flows.filter(~is_repeat) if is_repeat.any() else flows


@kernel
def _mark_repeats(keys: Array, exporters: Array, firsts: Array, lasts: Array, reports: Array, is_repeat: Array) -> None:
    mask = np.uint64(len(reports) // _WAYS - 1)
    for number in range(len(keys)):
        if number + AHEAD < len(keys):
            ahead = int64(keys[number + AHEAD] & mask) * _WAYS
            prefetch(reports, ahead)
            prefetch(reports, ahead + _WAYS // 2)
            prefetch(reports, ahead + _WAYS - 1)
        start = int64(keys[number] & mask) * _WAYS
        slot = start
        for way in range(start, start + _WAYS):
            if reports[way].key == keys[number]:
                slot = way
                break
            if reports[way].last_us < reports[slot].last_us:
                slot = way
        report, first, last = reports[slot], firsts[number], lasts[number]
        if report.key == keys[number] and report.exporter == exporters[number]:
            report.first_us, report.last_us = min(report.first_us, first), max(report.last_us, last)
        elif report.key == keys[number] and first <= report.last_us + _SLACK_US and last >= report.first_us - _SLACK_US:
            is_repeat[number] = True
        else:
            report.key, report.exporter, report.first_us, report.last_us = keys[number], exporters[number], first, last
