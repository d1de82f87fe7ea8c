"""`python -m benchmarks.sampling DATA [SEED...]`: `ddos` on floods, benign captures and heavy loads, all sampled."""

import argparse
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.accuracy import show
from tests.detectors.ddos.test_detector import ATTACKS, LEGITIMATE, REAL, detect, packets_of
from tests.support import floods
from tests.synthetic import scenarios
from tests.synthetic.captures import write_pcap
from tests.synthetic.sampling import flow_records, sampled


def captures(data, folder):
    """The group, name, packets, victim, and the samples for which a capture is played again."""
    for name, (victim, _) in REAL.items():
        packets = packets_of(data / f"captures/ddos/{name}.pcap.gz")
        flood_share = detect(packets).finish()[0].details["packets"] / len(packets)
        yield "real floods", name, packets, victim, round(100 / flood_share)
    for name, table in ATTACKS.items():
        yield "generated floods", name, packets_of(write_pcap(folder / "a.pcap", table)), scenarios.HOST, 100
    for name, make in LEGITIMATE.items():
        for table in (both := make(), scenarios.inbound(both)):
            yield "heavy loads", name, packets_of(write_pcap(folder / "a.pcap", table)), None, 3000
    for part in ("captures", "traffic"):
        for path in sorted((data / part / "benign").glob("*.pcap*")):
            yield f"benign, {part}", path.name, packets_of(path), None, 0


def measure(data, seeds):
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for group, name, packets, victim, samples in captures(data, Path(folder)):
            for rate, seed in ((rate, seed) for rate in (100, 1000) for seed in seeds):
                kept = sampled(packets, rate, samples, seed)
                found = {"packets": detect(kept, sampling=rate).finish()}
                found["flows"] = floods(flow_records(kept, rate)) if len(kept) else []
                for form, findings in found.items():
                    alerts = any(victim in (None, finding.subject) for finding in findings)
                    results.append((group, rate, form, alerts))
                    if alerts != bool(victim):
                        print("wrong:", name, rate, form, seed, [finding.title for finding in findings])
    table = pl.DataFrame(results, ["group", "rate", "form", "alerts"], orient="row")
    for (group, rate, form), rows in table.group_by("group", "rate", "form", maintain_order=True):
        show(f"{group}, 1:{rate}, as {form}", rows["alerts"].sum(), rows.height)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Count the alerts of ddos on sampled traffic.")
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("seeds", nargs="*", type=int, default=[0], metavar="SEED")
    arguments = parser.parse_args()
    measure(arguments.data, arguments.seeds)
