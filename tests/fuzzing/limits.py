"""python -m tests.fuzzing.limits [PREFIX ...]

Scans an input at each limit and one just past it, and each costly input, under a cap on memory and CPU time.
"""

import os
import resource
import shutil
import subprocess
import sys
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.fuzzing.extremes import COSTLY, LIMITS, MODEL, TABLE
from tests.synthetic import repositories

MOST_BYTES, MOST_SECONDS = 4 << 30, 60


def _cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def passes(name, make, statuses, words="", arguments=("input",)):
    with TemporaryDirectory() as folder:
        Path(folder, "table").write_bytes(TABLE)
        repositories.project(Path(folder, "project"))
        shutil.copytree(MODEL, Path(folder, "model"), ignore=shutil.ignore_patterns("*.npz"))
        Path(folder, "model/weights.npz").symlink_to("../input")
        # In a process of its own, since a child's peak memory starts from its parent's.
        writer = get_context("fork").Process(target=lambda: Path(folder, "input").write_bytes(make()))
        writer.start()
        writer.join()
        assert writer.exitcode == 0
        command = [sys.executable, "-m", "threatsift", "scan", *arguments, "--format", "jsonl"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, cwd=folder, preexec_fn=_cap, text=True, **pipes) as scan:
            printed = scan.stdout.read()
            _, ending, used = os.wait4(scan.pid, 0)
    status = os.waitstatus_to_exitcode(ending)
    is_fault = any(sign in printed for sign in ("Traceback", "please report it", "out of memory"))
    is_right = status in statuses and words in printed and not is_fault
    cost = f"{used.ru_utime + used.ru_stime:5.1f} s {used.ru_maxrss >> 10:5} MB"
    print(f"{name:28} exit {status:2} {cost}", "" if is_right else f"FAILED\n{printed[-500:]}", flush=True)
    return is_right


def trials():
    for name, limit in LIMITS.items():
        yield f"{name}, at", partial(limit.make, limit.most), (0, 1), "", limit.arguments
        yield f"{name}, past", partial(limit.make, limit.most + limit.step), (2,), limit.refusal, limit.arguments
    for name, make in COSTLY.items():
        yield name, make, (0, 1, 2)


if __name__ == "__main__":
    results = [passes(*trial) for trial in trials() if trial[0].startswith(tuple(sys.argv[1:]) or "")]
    sys.exit(not (results and all(results)))
