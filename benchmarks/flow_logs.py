"""`scan` of a Zeek conn log, to show how time and memory grow with the records."""

import numpy as np
import polars as pl

from benchmarks.measuring import THREATSIFT, measure, report
from tests.synthetic.captures import START_S

_CHUNK = 1_000_000


def office_day(first, random):
    """2,000 hosts that use 200,000 servers, some of them far more than others."""
    host, server = random.integers(0, 2000, _CHUNK), random.zipf(1.3, _CHUNK) % 200_000
    packets = random.integers(4, 60, _CHUNK)
    frame = pl.DataFrame({"host": host, "server": server}).select(
        ts=pl.Series(START_S + (first + np.arange(_CHUNK)) / 116).round(6),
        **{"id.orig_h": pl.format("10.0.{}.{}", pl.col("host") // 250, pl.col("host") % 250)},
        **{"id.resp_h": pl.format("198.{}.{}.{}", *(pl.col("server") // step % 256 for step in (1, 256, 65_536)))},
    )
    numbers = {"id.orig_p": random.integers(32768, 61000, _CHUNK), "duration": random.exponential(5, _CHUNK).round(3)}
    numbers |= {"orig_pkts": packets, "resp_pkts": packets, "orig_bytes": packets * 90, "resp_bytes": packets * 900}
    return frame.hstack(pl.DataFrame(numbers | {"id.resp_p": 443, "proto": "tcp", "conn_state": "SF"}))


def run(folder, scale):
    random = np.random.default_rng(0)
    with (folder / "conn.log").open("wb") as file:
        for first in range(0, scale * _CHUNK, _CHUNK):
            rows = office_day(first, random)
            file.write(b"" if first else "\t".join(["#separator \\x09\n#fields", *rows.columns]).encode() + b"\n")
            file.flush()
            rows.write_csv(file, include_header=False, separator="\t")
    report(f"scan, {scale * _CHUNK:,} flow records", measure([THREATSIFT, "scan", folder / "conn.log"]))
