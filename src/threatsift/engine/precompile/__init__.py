"""Compiling every kernel ahead of the first scan.

Numba compiles a kernel for the types of its arguments, which only a real call reveals. So this scans small generated
samples, which between them take every path that has a kernel. `tests/synthetic/compile_samples.py` writes them, and a
test names any kernel that they miss.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from threatsift.engine.api import scan
from threatsift.inputs.live.collector import compile_receiver

SAMPLES = Path(__file__).parent / "samples"
_INDICATORS = SAMPLES / "indicators.txt.gz"


def list_jobs() -> list[Callable[[], None]]:
    """Return the jobs that compile all kernels between them. None of them uses the network."""
    samples = sorted(path for path in SAMPLES.iterdir() if path != _INDICATORS)
    return [compile_receiver, *(partial(_scan_sample, sample) for sample in samples)]


def _scan_sample(sample: Path) -> None:
    has_exports = sample.name.startswith("exports")
    with TemporaryDirectory() as state:
        options = {"intel": _INDICATORS, "exports": has_exports, "include_all": True, "state": state}
        list(scan(sample, cases=False, on_input=lambda report: None, **options))
