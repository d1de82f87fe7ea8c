"""The design of `ddos-table`, which also learns from floods that no laboratory has recorded.

Trees draw a tight box around each tool that they have seen. Varied copies widen the boxes, and random one-sided flows
claim for floods whatever no benign row occupies.
"""

import numpy as np
import polars as pl

from threatsift.learning.recipes._rows.across_meters import SAYS_NOTHING, AcrossMeters
from threatsift.traffic.packets.schema import SYN

# The standard deviations of the logarithms of the factors by which a copy differs.
_SPREADS = {"packets": 0.4, "sent": 0.7, "received": 1.0, "time": 1.75}
_COPY_WEIGHT, _RANDOM_WEIGHT, _RANDOM_FLOWS = 0.5, 0.3, 20_000
_LONGEST_FLOW_US = 120e6


class UnseenFloods(AcrossMeters):
    def __init__(self) -> None:
        # It does without these so that it can read a table cut down to the transformer paper's columns.
        without = ("fwd_payload_max_bytes", "bwd_payload_max_bytes", "gap_max_ms")
        super().__init__(without, directions={"reply_share": -1})
        self.classifier.settings["colsample_bynode"] = 0.5

    def _add_attacks(self, flows: pl.DataFrame) -> pl.DataFrame:
        random, floods = np.random.default_rng(0), flows.filter(label=1)
        generated = [_vary(pl.concat([floods, floods]), random), _draw_one_sided(random)]
        return pl.concat([flows, *(each.filter(~SAYS_NOTHING) for each in generated)], how="diagonal_relaxed")


def _vary(floods: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Return the floods as another tool might send them, or another server answer them."""
    packets, sent, received, time = (pl.Series(random.lognormal(0, each, floods.height)) for each in _SPREADS.values())
    return floods.with_columns(
        (pl.col("fwd_packets") * packets).round().clip(2),
        (pl.col("bwd_packets") * packets).ceil(),
        pl.col("fwd_payload_bytes") * packets * sent,
        pl.col("bwd_payload_bytes") * packets * received,
        pl.col("fwd_payload_min_bytes", "fwd_payload_max_bytes") * sent,
        pl.col("bwd_payload_min_bytes", "bwd_payload_max_bytes") * received,
        (pl.col("duration_us", "gap_max_us") * time).clip(0, _LONGEST_FLOW_US),
        pl.col("weight") * _COPY_WEIGHT,
    )


def _draw_one_sided(random: np.random.Generator) -> pl.DataFrame:
    """Return flows of any size and pace that get no data back: datagrams, bare SYNs and requests left unanswered."""

    def draw(low: float, high: float) -> pl.Series:
        return pl.Series(random.uniform(low, high, _RANDOM_FLOWS))

    packets = draw(np.log(2), np.log(200)).exp().round()
    size = draw(np.log(20), np.log(1472)).exp() * (draw(0, 1) > 0.3)
    is_acknowledged = draw(0, 1) < 0.4
    is_tcp = is_acknowledged | (size == 0)
    duration = draw(0, np.log(_LONGEST_FLOW_US)).exp()
    return pl.select(
        fwd_packets=packets,
        bwd_packets=(packets * draw(0.1, 1)).ceil() * is_acknowledged,
        fwd_payload_bytes=packets * size * pl.when(is_tcp).then(draw(0.1, 0.7)).otherwise(1),
        # Half of the datagram floods send packets of one size.
        fwd_payload_min_bytes=size * draw(0.5, 1.5).clip(0, 1) * ~is_tcp,
        fwd_payload_max_bytes=size,
        duration_us=duration,
        gap_max_us=duration * draw(0.2, 1),
        fwd_tcp_flags=is_tcp.cast(pl.Float64) * SYN,
        **dict.fromkeys(("bwd_payload_bytes", "bwd_payload_min_bytes", "bwd_payload_max_bytes", "idle_mean_us"), 0.0),
        label=1,
        weight=_RANDOM_WEIGHT,
    )
