"""`python -m benchmarks [JOB...] [--scale N]`."""

import argparse
import compileall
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
    "floods",
    "device_logs",
    "office",
    "week",
    "indicators",
    "memory",
    "history",
    "advisories",
    "pages",
    "urls",
    "mail",
    "streams",
    "collector",
    "console",
    "features",
)

parser = argparse.ArgumentParser(description="Run each job beside its peers, on generated input.")
parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; all by default")
parser.add_argument("--scale", type=int, action="append", help="1 is a usual size; the default is 1 and 10")
arguments = parser.parse_args()
# As installing a wheel does. With PYTHONDONTWRITEBYTECODE, each run of a checkout would compile the source anew.
compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)
for job in arguments.jobs or JOBS:
    for scale in arguments.scale or (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            import_module(f"benchmarks.{job}").run(Path(folder), scale)
