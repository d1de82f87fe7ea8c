"""The memory of `watch` over a long stream: 2,000 connections a second from 5,000 hosts, and some floods."""

import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import THREATSIFT
from tests.synthetic.captures import PCAP_HEADER, ip, mixed, pcap_records
from tests.synthetic.scenarios import connections, flood

_PIECE_S, _CONNECTIONS = 30, 60_000


def piece(number, random):
    start = number * _PIECE_S
    times = np.sort(random.uniform(start, start + _PIECE_S, _CONNECTIONS))
    hosts = ip("10.0.0.0") + random.integers(0, 5000, _CONNECTIONS)
    servers = ip("20.0.0.0") + random.zipf(1.2, _CONNECTIONS) % 10**7
    office = connections(times, hosts, servers, random.integers(32768, 61000, _CONNECTIONS))
    return mixed(office, *[flood(20_000, 5, start, seed=number)] * (number % 5 == 0))


def run(folder, scale):
    tenth, random, peaks = scale * 1_000_000, np.random.default_rng(0), []
    start, sent, number = time.perf_counter(), 0, 0
    with subprocess.Popen([THREATSIFT, "watch", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as watch:
        watch.stdin.write(PCAP_HEADER)
        while len(peaks) < 10:
            watch.stdin.write(pcap_records(packets := piece(number, random)))
            sent, number = sent + packets.height, number + 1
            if sent >= tenth * (len(peaks) + 1):
                status = Path(f"/proc/{watch.pid}/status").read_text()
                peaks.append(int(status.partition("VmHWM:")[2].split()[0]) // 1024)
    print(f"watch, {sent:,} packets: {time.perf_counter() - start:.0f} s; peak MB after each tenth: {peaks}")
