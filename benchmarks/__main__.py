"""`python -m benchmarks [JOB...] [--scale N]`."""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

JOBS = (
    "first_scan",
    "start_up",
    "captures",
    "payloads",
    "metering",
    "tables",
    "flow_logs",
    "office",
    "indicators",
    "history",
    "pages",
    "urls",
    "streams",
    "collector",
)

parser = argparse.ArgumentParser(description="Run each job beside its peers, on generated input.")
parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; all by default")
parser.add_argument("--scale", type=int, action="append", help="1 is a usual size; the default is 1 and 10")
arguments = parser.parse_args()
for job in arguments.jobs or JOBS:
    for scale in arguments.scale or (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            import_module(f"benchmarks.{job}").run(Path(folder), scale)
