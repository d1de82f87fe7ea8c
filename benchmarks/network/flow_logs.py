"""`scan` of a large Zeek conn log beside a bare read of it, and of many small ones."""

import json
import sys
from functools import partial

import numpy as np
import polars as pl

from benchmarks.measuring import THREATSIFT, expect, measure, report
from tests.synthetic.captures import START_S
from threatsift.inputs.logs.zeek.tsv import CONN_FIELDS

_CHUNK, _SMALL_ROWS, _ROWS_PER_S = 1_000_000, 100, 116
_PATIENCE_S = 1200
_INFECTED, _SCANNER = "10.9.0.1", "10.9.0.2"
_PLANTED = frozenset({("c2", _INFECTED), ("probe", _SCANNER)})
# What sites keep who cut the log down.
_FEW_FIELDS = (*CONN_FIELDS[:12], "orig_pkts", "resp_pkts")
_LETTERS = np.frombuffer(b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", np.uint8)
_BARE_READ = """
import sys, polars
print(polars.read_csv(sys.argv[1], separator="\\t", has_header=False, skip_lines=3, null_values="-").height)
"""
col = pl.col


def connections(first, count, random, servers=200_000):
    """2,000 hosts that use many servers, some far more than others. One more host checks in, and one scans."""
    row, packets = first + np.arange(count), random.integers(4, 60, count)
    draws = {"host": random.integers(0, 2000, count), "server": random.zipf(1.3, count) % servers}
    draws |= {"id.orig_p": random.integers(32768, 61000, count), "duration": random.exponential(5, count)}
    draws |= {"uid": random.choice(_LETTERS, (count, 17)).view("S17").ravel(), "row": row, "packets": packets}
    checks_in, scans = col("row") % (60 * _ROWS_PER_S) == 0, col("row").is_between(1000, 1253)

    def either(usual, of_infected, of_scanner):
        usual, of_infected, of_scanner = (
            pl.lit(each) if isinstance(each, str) else each for each in (usual, of_infected, of_scanner)
        )
        return pl.when(scans).then(of_scanner).when(checks_in).then(of_infected).otherwise(usual)

    host = pl.format("10.0.{}.{}", col("host") // 250, col("host") % 250)
    server = pl.format("198.{}.{}.{}", *(col("server") // step % 256 for step in (1, 256, 65_536)))
    rows = pl.DataFrame(draws).with_columns(
        either(host, _INFECTED, _SCANNER).alias("id.orig_h"),
        either(server, "203.0.113.7", pl.format("10.8.0.{}", col("row") - 999)).alias("id.resp_h"),
        either(443, 4444, 445).alias("id.resp_p"),
        ts=START_S + col("row") / _ROWS_PER_S,
        uid="C" + col("uid").cast(pl.String),
        proto=pl.lit("tcp"),
        service=either("ssl", "-", "-"),
        duration=either(col("duration"), 0.2, None),
        orig_bytes=either(col("packets") * 90, 300, None),
        resp_bytes=either(col("packets") * 900, 120, None),
        conn_state=either("SF", "SF", "S0"),
        local_orig=pl.lit("T"),
        local_resp=either("F", "F", "T"),
        missed_bytes=0,
        history=either("ShADadFf", "ShADadFf", "S"),
        orig_pkts=either(col("packets"), 5, 1),
        resp_pkts=either(col("packets"), 4, 0),
        tunnel_parents=None,
    )
    for side in ("orig", "resp"):
        ip_bytes = col(f"{side}_bytes").fill_null(0) + 52 * col(f"{side}_pkts")
        rows = rows.with_columns(ip_bytes.alias(f"{side}_ip_bytes"))
    return rows.select(CONN_FIELDS)


def write_log(path, chunks, fields=CONN_FIELDS):
    with path.open("wb", buffering=0) as file:
        file.write(b"#separator \\x09\n#path\tconn\n" + "\t".join(["#fields", *fields]).encode() + b"\n")
        for rows in chunks:
            rows.select(fields).write_csv(file, include_header=False, separator="\t", null_value="-", float_precision=6)


def write_large_log(path, rows, servers=200_000, fields=CONN_FIELDS):
    random = np.random.default_rng(0)
    write_log(path, (connections(first, _CHUNK, random, servers) for first in range(0, rows, _CHUNK)), fields)


def write_small_logs(folder, files, name):
    """One log, cut up as by rotation. `name` has a place for each piece's number."""
    rows = connections(0, files * _SMALL_ROWS, np.random.default_rng(0))
    for number, part in enumerate(rows.iter_slices(_SMALL_ROWS)):
        (path := folder / name.format(number)).parent.mkdir(parents=True, exist_ok=True)
        write_log(path, [part])


def check_scan(files, rows, planted, stdout, stderr):
    records = [json.loads(line) for line in stdout.splitlines()]
    reports = [record for record in records if record["type"] == "input" and record["format"] != "folder"]
    expect("logs read", sum(each["status"] == "ok" for each in reports), files)
    expect("rows judged", sum(each["records"] - sum(each["skipped"].values()) for each in reports), rows)
    alerts = {(each["detector"], each["subject"]) for each in records if each["type"] == "finding" and each["alert"]}
    expect("alerts", alerts, planted)


def _scan(path, files, rows, planted=_PLANTED):
    command = [THREATSIFT, "scan", path, "--format", "jsonl"]
    cost = measure(command, check=partial(check_scan, files, rows, planted), patience_s=_PATIENCE_S)
    expect("the scan ended in time", cost.seconds < _PATIENCE_S, True)
    return cost


def large_log(log, rows, has_peer, servers=200_000, fields=CONN_FIELDS):
    write_large_log(log, rows, servers, fields)
    peers = {}
    if has_peer:
        check = lambda stdout, stderr: expect("rows read", int(stdout), rows)  # noqa: E731
        peers["Polars' read_csv alone"] = measure([sys.executable, "-c", _BARE_READ, log], check=check)
    report(f"scan, {rows:,} Zeek rows of {len(fields)} columns", ours := _scan(log, 1, rows), peers)
    for peer in peers.values():
        print(f"    the scan takes {ours.seconds / peer.seconds:.1f} times as long")
    log.unlink()


def small_logs(folder, files, is_one_timeline):
    write_small_logs(folder, files, "conn.{:06}.log" if is_one_timeline else "{:06}/conn.log")
    # No log by itself holds two check-ins.
    ours = _scan(folder, files, files * _SMALL_ROWS, _PLANTED if is_one_timeline else {("probe", _SCANNER)})
    report(
        f"scan, {files:,} logs of {_SMALL_ROWS} rows in {'one folder' if is_one_timeline else 'a folder each'}", ours
    )
    print(f"    {1000 * ours.seconds / files:.1f} ms for each log", flush=True)


def run(folder, scale):
    if scale == 1:
        large_log(folder / "conn.log", 5 * _CHUNK, has_peer=True, servers=60_000, fields=_FEW_FIELDS)
    # At ten times the size, Polars would need over 20 GB.
    large_log(folder / "conn.log", scale * 10 * _CHUNK, has_peer=scale == 1)
    small_logs(folder / "rotated", scale * 5000, is_one_timeline=True)
    if scale == 1:
        small_logs(folder / "apart", 1000, is_one_timeline=False)
