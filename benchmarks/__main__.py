"""`python -m benchmarks [JOB...] [--scale N]`."""

import argparse
import compileall
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

# Each job is a module in one of these folders.
FOLDERS = ("network", "content", "running")
JOBS = {
    module.name: f"benchmarks.{folder}.{module.name}"
    for folder in FOLDERS
    for module in pkgutil.iter_modules([str(Path(__file__).with_name(folder))])
}

parser = argparse.ArgumentParser(description="Run each job beside its peers, on generated input.")
parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; all by default")
parser.add_argument("--scale", type=int, action="append", help="1 is a usual size; the default is 1 and 10")
arguments = parser.parse_args()
if unknown := [job for job in arguments.jobs if job not in JOBS]:
    parser.error(f"there is no job {unknown[0]}")
# As installing a wheel does. With PYTHONDONTWRITEBYTECODE, each run of a checkout would compile the source anew.
compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)
for job in arguments.jobs or JOBS:
    for scale in arguments.scale or (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            import_module(JOBS[job]).run(Path(folder), scale)
