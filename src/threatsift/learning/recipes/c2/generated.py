"""Long runs of check-ins, which the short real captures lack. They are never tested on."""

from functools import cache

import numpy as np
import polars as pl

from threatsift.learning.data.labelled_captures import LabelledCapture
from threatsift.learning.recipes.c2.cases import GradedCapture, build_case, collect_evidence
from threatsift.records.batches import FlowBatch
from threatsift.traffic.flows.schema import ANNOTATIONS, SCHEMA
from threatsift.traffic.packets.schema import ACK, FIN, IPV4_PREFIX, SYN, TCP

_CLIENT, _SERVER = IPV4_PREFIX | 10 << 24 | 5, IPV4_PREFIX | 198 << 24 | 18 << 16 | 5


@cache
def generate_beacons(count: int = 12) -> list[GradedCapture]:
    """Make beacons of several lengths, intervals and amounts of jitter, the same ones each time."""
    random, cases = np.random.default_rng(0), []
    for _ in range(count):
        beats, jitter = int(10 ** random.uniform(1.3, 2.5)), random.choice([0.001, 0.1, 0.3])
        gaps_s = 10 ** random.uniform(1, 3.3) * random.uniform(1 - jitter, 1 + jitter, beats)
        starts_us = (1e6 * np.cumsum(gaps_s))[random.random(beats) > 0.05]
        sizes = 10 ** random.uniform(2, 3) * random.uniform(0.97, 1.03, (2, len(starts_us)))
        flows = pl.DataFrame({"start_us": starts_us, "fwd_payload_bytes": sizes[0], "bwd_payload_bytes": sizes[1]})
        flows = flows.with_columns(**{name: None if name in ANNOTATIONS else 0 for name in SCHEMA if name not in flows})
        flows = flows.with_columns(
            src_low=_CLIENT,
            dst_low=_SERVER,
            src_port=40_000 + pl.int_range(pl.len()),
            dst_port=int(random.choice([80, 443, 443, 4444])),
            protocol=TCP,
            **dict.fromkeys(("fwd_packets", "bwd_packets"), 5),
            **dict.fromkeys(("fwd_tcp_flags", "bwd_tcp_flags"), SYN | ACK | FIN),
        )
        tables = collect_evidence([FlowBatch(flows.cast(pl.Schema(SCHEMA)))])
        cases.append(build_case(LabelledCapture("generated", True, "generated"), tables))
    return cases
