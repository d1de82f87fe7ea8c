"""A batch of flows as NumPy arrays, for rules that every flow meets. Polars takes milliseconds to plan them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.traffic.addresses import PRIVATE, are_within
from threatsift.traffic.packets.schema import TCP
from threatsift.traffic.records import or_zero


class FlowColumns(dict[str, Array]):
    """By name. A column with nulls is of floats, and no comparison holds for its NaNs."""

    def __init__(self, flows: pl.DataFrame) -> None:
        self._flows = flows

    def __missing__(self, name: str) -> Array:
        return self.setdefault(name, self._flows[name].to_numpy())

    def or_zero(self, name: str) -> Array:
        return or_zero(self._flows[name])

    def within(self, side: str, *networks: str) -> Array:
        return are_within(self[f"{side}_high"], self[f"{side}_low"], *networks)

    def is_inside(self, side: str, networks: Sequence[str]) -> Array:
        """As `addresses.is_inside`."""
        is_ours = self.within(side, *PRIVATE, *networks)
        return is_ours | self.or_zero(f"{side}_is_local") if self._flows[f"{side}_is_local"].count() else is_ours

    def payload_bytes(self, side: str) -> Array:
        """As `flows.payload_bytes`."""
        recorded = self[f"{side}_payload_bytes"]
        if not self._flows[f"{side}_payload_bytes"].has_nulls():
            return recorded
        headers = np.where(self["protocol"] == TCP, 46, 28) * self.or_zero(f"{side}_packets")
        return np.where(np.isnan(recorded), np.maximum(self[f"{side}_ip_bytes"] - headers, 0), recorded)
