"""Exporters that lie behind others, whose samples would be added to those that the edge took of the same packets."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from threatsift.tables.records import or_zero
from threatsift.traffic.addresses import are_within, parse_addresses


def drop_seen_at_edge(flows: pl.DataFrame, inner_networks: Sequence[str]) -> pl.DataFrame:
    """Drop the flows of exporters in these networks, but not those between our own addresses, which no edge sees."""
    if not inner_networks or "exporter" not in flows:
        return flows
    names = flows["exporter"].unique().drop_nulls()
    highs, lows = map(or_zero, parse_addresses(names))
    is_inner = flows["exporter"].is_in(names.filter(are_within(highs, lows, *inner_networks)).implode())
    is_internal = flows["src_is_local"].to_numpy() & flows["dst_is_local"].to_numpy()
    return flows.filter(np.logical_not(or_zero(is_inner)) | is_internal)
