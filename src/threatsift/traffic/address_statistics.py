"""Wireshark's capture statistics and IPv4 statistics, for each address in each window of time."""

from collections.abc import Sequence

import polars as pl

from threatsift._util.arrays import Array
from threatsift.tables.records import to_frame

# The two attribute sets of Ibrahim et al. (2021), less snapshot length and file length.
SET_A = ("elapsed_s", "packets", "span_s", "packets_per_s", "mean_packet_bytes", "bytes", "bytes_per_s", "bits_per_s")
SET_B = ("count", "rate_per_ms", "percent", "burst_rate", "burst_start_s")
WINDOW_US = 10_000_000
# Wireshark's bursts: the most packets in 100 ms, in steps of 5 ms.
_TICK_US, _BURST_TICKS = 5000, 20
_ETHERNET_HEADER_BYTES = 14
_ADDRESS = ("high", "low")


def count_ticks(packets: Array) -> pl.DataFrame:
    """Sum each address's packets, sent and received, by tick. Ticks can be summed again in any order."""
    frame = to_frame(packets, ("time_us", "ip_bytes", "src_high", "src_low", "dst_high", "dst_low"))
    sides = (
        frame.select(
            high=f"{side}_high",
            low=f"{side}_low",
            tick=pl.col("time_us") // _TICK_US,
            packets=pl.lit(1, pl.Int64),
            bytes=pl.col("ip_bytes").cast(pl.Int64) + _ETHERNET_HEADER_BYTES,
            first_us="time_us",
            last_us="time_us",
        )
        for side in ("src", "dst")
    )
    return sum_ticks(list(sides))


def sum_ticks(ticks: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Add up the counts that several batches have for the same address and tick."""
    totals = pl.col("packets", "bytes").sum(), pl.col("first_us").min(), pl.col("last_us").max()
    return pl.concat(ticks).group_by(*_ADDRESS, "tick").agg(*totals)


def compute_address_windows(ticks: pl.DataFrame, window_us: int = WINDOW_US) -> pl.DataFrame:
    """Return each address's totals, rates and largest burst in each window of time."""
    col, key = pl.col, ("window", *_ADDRESS)
    ticks = ticks.with_columns(window=col("first_us") // window_us).sort(*key, "tick")
    # Spread apart, so that one search finds where every burst begins and none reaches into another group.
    step = pl.when(pl.struct(key).is_first_distinct()).then(_BURST_TICKS).otherwise(col("tick").diff())
    position, running = step.cum_sum(), col("packets").cum_sum()
    head = position.search_sorted(position - _BURST_TICKS, "right")
    ticks = ticks.with_columns(
        burst=running - (running - col("packets")).gather(head), burst_us=col("first_us").gather(head)
    )
    windows = ticks.group_by(key, maintain_order=True).agg(
        col("packets", "bytes").sum(),
        col("first_us").min(),
        col("last_us").max(),
        col("burst").max(),
        col("burst_us").get(col("burst").arg_max()),
    )
    opened_us = col("first_us").min().over("window")
    windows = windows.with_columns(
        elapsed_s=(col("last_us").max().over("window") - opened_us) / 1e6,
        span_s=(col("last_us") - col("first_us")) / 1e6,
    )

    def divide_by(amount: pl.Expr, seconds: str) -> pl.Expr:
        return pl.when(col(seconds) > 0).then(amount / col(seconds)).otherwise(0)

    return windows.with_columns(
        packets_per_s=divide_by(col("packets"), "span_s"),
        mean_packet_bytes=col("bytes") / col("packets"),
        bytes_per_s=divide_by(col("bytes"), "span_s"),
        bits_per_s=divide_by(8 * col("bytes"), "span_s"),
        count="packets",
        rate_per_ms=divide_by(col("packets") / 1000, "elapsed_s"),
        # Every packet is counted at two addresses.
        percent=200 * col("packets") / col("packets").sum().over("window"),
        burst_rate=col("burst") / (_BURST_TICKS * _TICK_US / 1000),
        burst_start_s=(col("burst_us") - opened_us) / 1e6,
    )
