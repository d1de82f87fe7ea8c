"""The first scan after an install: each run starts with an empty cache of kernels."""

import json
import os
import shutil
from unittest.mock import patch

from benchmarks.measuring import THREATSIFT, expect, measure, report
from benchmarks.network.captures import spoofed, write_capture
from benchmarks.network.payloads import write_joined
from tests.support import ROOT, SHARED, scanned

EXAMPLES = ROOT / "examples"
_MALWARE = SHARED / "traffic/malware"


def run(folder, scale):
    if scale != 1:
        return
    write_capture(flood := folder / "flood.pcap", spoofed, 1_000_000)
    inputs = {
        "a small capture": EXAMPLES / "flood.pcap.gz",
        "a Zeek folder": EXAMPLES / "office",
        "all the examples": EXAMPLES,
        "1,000,000 one-packet flows": flood,
    }
    if SHARED.is_dir():
        count = write_joined(real := folder / "real.pcap", sorted(_MALWARE.glob("*.pcap.gz")))
        inputs["a small real capture with payloads"] = _MALWARE / "emotet_2018-01-09.pcap.gz"
        inputs[f"{count:,} real packets with payloads"] = real
    cache = folder / "cache"
    for title, path in inputs.items():
        wanted = sorted((finding.id, finding.title) for finding in scanned(path)[0])

        def check(output, messages, wanted=wanted):
            findings = [record for record in map(json.loads, output.splitlines()) if record["type"] == "finding"]
            expect("findings", sorted((each["id"], each["title"]) for each in findings), wanted)
            expect("a finding, and a line on the wait", bool(findings) and "waiting for" in messages, True)

        with patch.dict(os.environ, NUMBA_CACHE_DIR=str(cache)):
            command = [THREATSIFT, "scan", path, "--format", "jsonl"]
            cost = measure(command, 1, lambda: shutil.rmtree(cache, ignore_errors=True), check)
        report(f"first scan, {title}", cost)
