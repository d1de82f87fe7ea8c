"""Counts that only look as if a collector had multiplied them."""

import polars as pl

from threatsift.traffic.flows import SCHEMA
from threatsift.traffic.rates_and_repeats import Rates


def flows(count, **values):
    return pl.DataFrame({name: [values.get(name)] * count for name in SCHEMA}, SCHEMA)


def test_a_large_batch_without_single_packets_is_left_as_it_is():
    batch = flows(70_000, fwd_packets=9, bwd_packets=4, duration_us=1)
    assert Rates(None).applied(batch).equals(batch)
