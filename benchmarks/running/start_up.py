"""`--help`, and `scan` of each small example once the kernels are compiled."""

import subprocess

from benchmarks.measuring import THREATSIFT, measure, report
from tests.support import ROOT


def run(folder, scale):
    if scale == 1:
        report("--help", measure([THREATSIFT, "--help"]))
        subprocess.run([THREATSIFT, "compile"], check=True)
        for example in sorted(each for each in (ROOT / "examples").iterdir() if each.name != "indicators.txt"):
            report(f"scan {example.name}", measure([THREATSIFT, "scan", example], repeats=4))
