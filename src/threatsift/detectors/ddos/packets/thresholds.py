"""An operator's thresholds for whole networks, which take the place of the rules for the addresses in them."""

from collections.abc import Sequence
from ipaddress import ip_network

import numpy as np
import polars as pl

from threatsift.records.thresholds import Threshold
from threatsift.traffic.addresses import are_within


def add_threshold_share(hosts: pl.DataFrame, thresholds: Sequence[Threshold]) -> pl.DataFrame:
    """Add each host's rates as shares of the threshold of its narrowest network, or nulls where none holds it."""
    limits = np.full((2, hosts.height), np.nan)
    highs, lows = hosts["dst_high"].to_numpy(), hosts["dst_low"].to_numpy()
    is_ipv4 = are_within(highs, lows, "0.0.0.0/0")
    for threshold in sorted(thresholds, key=lambda each: each.network.prefixlen):
        is_held = are_within(highs, lows, str(threshold.network)) & (is_ipv4 == (threshold.network.version == 4))
        limits[:, is_held] = [[threshold.packets_per_s], [threshold.bits_per_s]]
    shares = {
        "packet_share": hosts["rate"].to_numpy() / limits[0],
        "bit_share": 8 * hosts["byte_rate"].to_numpy() / limits[1],
    }
    return hosts.hstack([pl.Series(name, values, nan_to_null=True) for name, values in shares.items()])


def measure_against_threshold(*keys: str) -> pl.Expr:
    """Give the strength of all that shares these keys, by the threshold that it comes closer to."""
    return pl.max_horizontal(pl.col(name).sum().over(keys) for name in ("packet_share", "bit_share"))


def find_threshold(victim: str, thresholds: Sequence[Threshold]) -> Threshold | None:
    """Return the threshold of the narrowest network that holds the victim, or for a prefix some part of it."""
    network = ip_network(victim)
    holding = (
        each for each in thresholds if each.network.version == network.version and each.network.overlaps(network)
    )
    return max(holding, key=lambda each: each.network.prefixlen, default=None)
