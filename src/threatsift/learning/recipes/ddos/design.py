"""The design of `ddos-table`, which must find floods of families that it has not seen."""

import polars as pl

from threatsift.detectors._shared.rows.features import FLOOD_FEATURES, PAYLOAD
from threatsift.learning.recipes._rows.across_meters import AcrossMeters

_BENIGN, _EMPTY = pl.col("label") == 0, PAYLOAD == 0
# A table that is cut down to the transformer paper's columns has what these need.
_SIZES = (
    "fwd_payload_bytes", "bwd_payload_bytes", "fwd_payload_min_bytes", "bwd_payload_min_bytes",
    "fwd_payload_mean_bytes", "bwd_payload_mean_bytes", "payload_mean_bytes", "syn_without_data",
)  # fmt: skip
_COUNTS = ("duration_ms", "fwd_packets", "bwd_packets", "packets_per_s", "reply_share")
# More of what a flood costs its victim never excuses a flow.
_COSTS = (
    "one_way_bytes", "one_way_mean_bytes", "one_way_bytes_per_s", "unanswered_syn_packets", "answered_syn_packets",
    "syn_duration_ms", "stalled_duration_ms", "amplification",
)  # fmt: skip
_DIRECTIONS = dict.fromkeys(_COSTS, 1) | {"data_reply_share": -1}
# A tree that may choose among all the features leans on the one that marks a known tool.
_FEATURE_SHARE = 0.5
# Few networks are tapped twice, and at full weight those copies make repeated SYNs look ordinary.
_DOUBLE_TAP_WEIGHT = 0.2


class FloodDesign(AcrossMeters):
    """The design of trees that have separate features for each shape of flood."""

    # Opening a connection and closing it unused takes up to five packets, however long it was idle.
    is_uninformative = AcrossMeters.is_uninformative | (
        _EMPTY & (pl.col("bwd_packets") > 0) & (pl.col("fwd_packets") <= 5)
    )

    def __init__(self) -> None:
        super().__init__([*_SIZES, *FLOOD_FEATURES], _DIRECTIONS, _FEATURE_SHARE)

    def keep_distinct(self, flows: pl.DataFrame) -> pl.DataFrame:
        """Tell rows apart by their plain counts, since the features make many different benign rows alike."""
        return AcrossMeters([*_COUNTS, *_SIZES]).keep_distinct(flows)

    def simulate_meters(self, flows: pl.DataFrame) -> list[pl.DataFrame]:
        single_tap, double_tap, *others = super().simulate_meters(flows)
        weight = pl.col("weight") * pl.when(_BENIGN).then(_DOUBLE_TAP_WEIGHT).otherwise(1)
        # Half of a SYN flood's few packets are what any client sends to a dead server.
        return [single_tap.filter(_BENIGN | ~_EMPTY), double_tap.with_columns(weight), *others]
