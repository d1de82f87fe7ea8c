"""Check-ins, as rows of a Zeek conn log."""

import numpy as np
import polars as pl

from tests.synthetic.captures import START_S

HOST, CONTROLLER = "10.1.2.3", "203.0.113.77"


def beacon(count=60, interval=60, jitter=0.3, start=START_S, host=HOST, servers=(CONTROLLER,), port=443, **fields):
    random = np.random.default_rng(count)
    columns = {
        "ts": (start + np.cumsum(interval * random.uniform(1 - jitter, 1 + jitter, count))).round(6),
        "id.orig_h": host,
        "id.orig_p": random.integers(32768, 61000, count),
        "id.resp_h": np.resize(servers, count),
        "id.resp_p": port,
        "proto": "tcp",
        "duration": 0.3,
        "orig_bytes": random.integers(500, 520, count),
        "resp_bytes": random.integers(1200, 1230, count),
        "conn_state": "SF",
        "orig_pkts": 8,
        "resp_pkts": 7,
    }
    return pl.DataFrame(columns | fields)


def write_log(path, *parts):
    pl.concat(parts, how="vertical_relaxed").sort("ts").write_ndjson(path)
    return path


def flood(victim, start):
    """Unanswered SYNs from 3,000 sources within a second and a half."""
    fields = {"conn_state": "S0", "orig_pkts": 1, "resp_pkts": 0, "orig_bytes": 0, "resp_bytes": 0, "duration": 0}
    sources = [f"198.18.{number // 250}.{number % 250}" for number in range(3000)]
    return beacon(3000, 0.0005, start=start, host=sources, servers=(victim,), **fields)
