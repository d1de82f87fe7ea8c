"""Timing whole processes, and printing them beside their peers."""

import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

THREATSIFT = str(Path(sys.executable).with_name("threatsift"))
# Some peers take more than ten minutes on a flood, so they are stopped.
PATIENCE_S = 90
_MOST_WARM_UPS = 10


@dataclass(frozen=True)
class Measure:
    seconds: float
    peak_mb: float
    cpu_s: float = 0


def expect(what, found, wanted):
    """For checks: stop the benchmark, because the time of a wrong answer means nothing."""
    if found != wanted:
        raise RuntimeError(f"{what}: found {found}, expected {wanted}")


def measure(command, repeats=3, before=lambda: None, check=None, patience_s=PATIENCE_S, is_partial=False):
    """The fastest of several runs, or None if the program is not installed.

    After each run that finished, and off the clock, `check(stdout, stderr)` gets its text and raises if it is wrong.
    GNU time reports the memory, because a child's own figure starts from that of its parent.
    """
    if not shutil.which(command[0]):
        return None
    runs, warm_ups, limit = [], 0, ["timeout", "-s", "KILL", str(patience_s)]
    while len(runs) < repeats:
        before()
        with tempfile.NamedTemporaryFile("r") as memory, tempfile.TemporaryFile("w+", errors="replace") as output:
            start = time.perf_counter()
            result = subprocess.run(
                ["time", "-f", "%U %S %M", "-o", memory.name, *limit, *map(str, command)],
                stdout=output if check else subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                check=False,
            )
            seconds = time.perf_counter() - start
            user_s, system_s, peak_kb = map(float, memory.read().split()[-3:])
            run = Measure(seconds, peak_kb / 1024, user_s + system_s)
            if seconds >= patience_s:
                return run
            # `scan` exits with 1 when it has alerts, and with 2 when it could read an input only in part.
            if result.returncode > (command[0] == THREATSIFT) + is_partial or b"Traceback" in result.stderr:
                raise RuntimeError(f"{command} failed: {result.stderr.decode()[-500:]}")
            if check:
                output.seek(0)
                check(output.read(), result.stderr.decode(errors="replace"))
            # Only the job `first_scan`, which asks for one run, times the compiler.
            if repeats > 1 and b"compil" in result.stderr and (warm_ups := warm_ups + 1) < _MOST_WARM_UPS:
                continue
            runs.append(run)
        if seconds > 5:
            break
    return min(runs, key=lambda run: run.seconds)


def report(job, ours, peers=None):
    print(f"{job}: {ours.seconds:.2f} s, {ours.peak_mb:,.0f} MB", flush=True)
    for name, peer in (peers or {}).items():
        if peer is None:
            print(f"    {name}: not installed")
        elif peer.seconds >= PATIENCE_S:
            print(f"    {name}: stopped at {PATIENCE_S} s; we are over {PATIENCE_S / ours.seconds:.1f} times as fast")
        else:
            ratio = peer.seconds / ours.seconds
            by_cpu = f", and {peer.cpu_s / ours.cpu_s:.2f} times by CPU time" if peer.cpu_s and ours.cpu_s else ""
            print(
                f"    {name}: {peer.seconds:.2f} s, {peer.peak_mb:,.0f} MB; we are {ratio:.1f} times as fast{by_cpu}",
                flush=True,
            )
