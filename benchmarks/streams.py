"""The memory of `watch` over a long stream: floods that come and go amid 50,000 flows."""

import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks.captures import established, spoofed
from benchmarks.measuring import THREATSIFT
from tests.synthetic.captures import PCAP_HEADER, pcap_records

_PIECE = 500_000


def run(folder, scale):
    count, random, peaks = scale * 10_000_000, np.random.default_rng(0), []
    start = time.perf_counter()
    with subprocess.Popen([THREATSIFT, "watch", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as watch:
        watch.stdin.write(PCAP_HEADER)
        for number, first in enumerate(range(0, count, _PIECE), 1):
            shape = spoofed if number % 5 == 0 else established
            packets = shape(np.arange(first, first + _PIECE), random)
            watch.stdin.write(pcap_records(packets.with_columns(packets["time"] * 10)))
            if number % (count // _PIECE // 10) == 0:
                status = Path(f"/proc/{watch.pid}/status").read_text()
                peaks.append(int(status.partition("VmHWM:")[2].split()[0]) // 1024)
    print(f"watch, {count:,} packets: {time.perf_counter() - start:.0f} s; peak MB after each tenth: {peaks}")
