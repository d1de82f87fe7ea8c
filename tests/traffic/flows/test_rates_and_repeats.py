"""Counts that only look as if a collector had multiplied them."""

import polars as pl

from threatsift.traffic.flows.rates_and_repeats import SamplingRates
from threatsift.traffic.flows.schema import SCHEMA


def flows(count, **values):
    return pl.DataFrame({name: [values.get(name)] * count for name in SCHEMA}, SCHEMA)


def test_a_large_batch_without_single_packets_is_left_as_it_is():
    batch = flows(70_000, fwd_packets=9, bwd_packets=4, duration_us=1)
    assert SamplingRates(None).apply(batch).equals(batch)


def test_identical_tries_are_no_samples_unless_they_take_no_time():
    tries = {"fwd_packets": 8, "fwd_ip_bytes": 480, "bwd_packets": 0}
    assert "sampling" not in SamplingRates(None).apply(flows(80, **tries, duration_us=300_000))
    assert set(SamplingRates(None).apply(flows(80, **tries, duration_us=0))["sampling"]) == {8}
