"""Passing over the calm stretches of a large log changes no finding."""

import numpy as np
import polars as pl
import pytest

from tests.support import floods
from tests.synthetic.captures import START_S
from threatsift.detectors.ddos import calm
from threatsift.detectors.ddos.packets import detector

_ROWS, _SECONDS = 400_000, 4000


def make_flows(count, first_s, seconds, clients, **fields):
    random = np.random.default_rng(count)
    draws = pl.DataFrame({"client": random.integers(0, clients, count), "size": random.integers(500, 90_000, count)})
    usual = {
        "ts": START_S + first_s + pl.Series(random.uniform(0, seconds, count)),
        "id.orig_h": pl.format("198.18.{}.{}", pl.col("client") // 250, pl.col("client") % 250),
        "id.orig_p": pl.Series(random.integers(32_768, 61_000, count)),
        "id.resp_h": "10.0.0.5", "id.resp_p": 443, "proto": "tcp", "duration": 0.2, "conn_state": "SF",
        "history": "ShADadFf", "orig_pkts": 6, "resp_pkts": 6, "orig_bytes": 400, "resp_bytes": pl.col("size"),
    }  # fmt: skip
    return draws.select(**{name: pl.lit(v) if isinstance(v, str) else v for name, v in (usual | fields).items()})


@pytest.mark.slow
def test_floods_amid_calm_traffic_are_described_as_if_all_of_it_were_judged(tmp_path, monkeypatch):
    unanswered = {"conn_state": "S0", "history": "S", "orig_pkts": 1, "resp_pkts": 0, "orig_bytes": 0, "resp_bytes": 0}
    parts = [
        make_flows(_ROWS, 0, _SECONDS, 5000),
        make_flows(600, 1500, 3, 5000, **unanswered),
        make_flows(1800, 2000, 30, 1, resp_bytes=900),
        make_flows(80, 2500, 5, 5000, duration=pl.int_range(80) * 2.0 + 60, orig_pkts=50, orig_bytes=600, resp_bytes=0),
    ]
    rows = pl.concat(parts, how="vertical_relaxed").sort(pl.col("ts") + pl.col("duration"))
    for number, part in enumerate(rows.iter_slices(30_000)):
        part.write_csv(tmp_path / f"conn.log.{100 - number}")
    sliced, slice_flows = [], detector.slice_flows
    monkeypatch.setattr(
        detector, "slice_flows", lambda flows, step: sliced.append(len(flows)) or slice_flows(flows, step)
    )

    found = floods(tmp_path)
    assert sorted(each.details["vectors"][0] for each in found) == ["slow-requests", "syn", "web-connections"]
    assert sum(sliced) < 0.8 * _ROWS
    monkeypatch.setattr(calm, "FEWEST_ROWS", 10**9)
    assert [(each.id, each.score, each.reasons) for each in found] == [
        (each.id, each.score, each.reasons) for each in floods(tmp_path)
    ]
