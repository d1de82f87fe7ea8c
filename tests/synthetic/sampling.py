"""What a router that samples would keep of traffic, as packets and as one-way flow records."""

import numpy as np
import polars as pl

from threatsift.tables.records import select, to_frame
from threatsift.traffic.addresses import format_addresses
from threatsift.traffic.packets.schema import LATER_FRAGMENT, TCP


def sampled(packets, rate, samples=0, seed=0):
    """One packet in `rate`, at random. The capture is played again and again until it has left `samples`."""
    random, count = np.random.default_rng(seed), len(packets)
    positions = np.cumsum(random.geometric(1 / rate, samples + 2 * count // rate + 50)) - 1
    positions = positions[(positions < count) | (np.arange(len(positions)) < samples)]
    kept = select(packets, positions % count)
    kept["time_us"] += positions // count * (np.ptp(packets["time_us"]) + 1)
    return kept


def flow_records(packets, rate, scaled=False):
    """Flows end after 15 idle seconds, and each minute. Later fragments have no ports."""
    col, table = pl.col, to_frame(packets).sort("time_us")
    key = ["src_ip", "dst_ip", "src_port", "dst_port", "protocol"]
    table = table.with_columns(
        col("src_port", "dst_port") * (col("fragment") != LATER_FRAGMENT),
        **{f"{side}_ip": format_addresses(table[f"{side}_high"], table[f"{side}_low"]) for side in ("src", "dst")},
    )
    spell = (col("time_us").diff().fill_null(0) > 15_000_000).cum_sum().over(key)
    flows = table.group_by(*key, spell=spell, minute=col("time_us") // 60_000_000).agg(
        start=col("time_us").min().cast(pl.Datetime("us", "UTC")),
        duration=(col("time_us").max() - col("time_us").min()) / 1e6,
        tcp_flags=(col("flags") * (col("protocol") == TCP)).bitwise_or(),
        packets=pl.len().cast(pl.Int64) * (rate if scaled else 1),
        bytes=col("ip_bytes").cast(pl.Int64).sum() * (rate if scaled else 1),
    )
    flows = flows.drop("spell", "minute").sort("start", *key)
    return flows if scaled else flows.with_columns(sampling_rate=rate)
