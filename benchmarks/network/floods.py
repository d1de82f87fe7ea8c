"""`scan` of a Zeek log with many separate floods, beside that of the same rows spread too thin to be any."""

import json

import numpy as np
import polars as pl

from benchmarks.measuring import THREATSIFT, expect, measure, report
from benchmarks.network.flow_logs import connections, write_log
from tests.synthetic.captures import START_S

_ROWS_OF_A_FLOOD, _PAUSE_S = 200, 100


def make_floods(count, seconds):
    """Each victim gets unanswered SYNs from forged sources, within so many seconds."""
    random, rows = np.random.default_rng(0), count * _ROWS_OF_A_FLOOD
    victim, source = pl.Series(np.arange(rows) // _ROWS_OF_A_FLOOD), pl.Series(random.integers(0, 1 << 16, rows))
    unanswered = {"conn_state": pl.lit("S0"), "history": pl.lit("S"), "service": None, "duration": None}
    unanswered |= {"orig_bytes": 0, "resp_bytes": 0, "orig_pkts": 1, "resp_pkts": 0, "orig_ip_bytes": 40}
    ends = {
        "id.orig_h": pl.format("198.18.{}.{}", source // 256, source % 256),
        "id.resp_h": pl.format("10.1.{}.{}", victim // 250, victim % 250),
    }
    times = START_S + victim * _PAUSE_S + pl.Series(random.uniform(0, seconds, rows))
    sides = {"local_orig": pl.lit("F"), "local_resp": pl.lit("T"), "resp_ip_bytes": 0}
    return connections(2000, rows, random).with_columns(**unanswered | ends | sides, ts=times).sort("ts")


def run(folder, scale):
    count, costs = 1000 * scale, []
    for seconds, wanted in ((0.9, count), (_PAUSE_S, 0)):

        def check(stdout, stderr, wanted=wanted):
            expect(
                "floods", sum("flowspec" in json.loads(line).get("details", ()) for line in stdout.splitlines()), wanted
            )

        write_log(folder / "conn.log", [make_floods(count, seconds)])
        costs.append(
            measure([THREATSIFT, "scan", folder / "conn.log", "--detector", "ddos", "--format", "jsonl"], check=check)
        )
    report(f"scan, {count:,} floods in one log", costs[0], {"the same rows without a flood": costs[1]})
    print(f"    {1000 * (costs[0].seconds - costs[1].seconds) / count:.2f} ms for each flood")
