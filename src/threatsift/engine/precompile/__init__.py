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
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.records.batches import PacketBatch
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings
from threatsift.traffic.flows.meter import FlowMeter

SAMPLES = Path(__file__).parent / "samples"
_INDICATORS = SAMPLES / "indicators.txt.gz"


def list_jobs() -> list[Callable[[], None]]:
    """Return the jobs that compile all kernels between them. None of them uses the network."""
    samples = sorted(path for path in SAMPLES.iterdir() if path != _INDICATORS)
    return [compile_receiver, _fill_flow_table, *(partial(_scan_sample, sample) for sample in samples)]


def _fill_flow_table() -> None:
    """Meter a flood in a tiny table. A sample that fills the usual one would be too large to ship."""
    meter = FlowMeter(max_flows=64, keep_lone_packets=False)
    with OpenSource(Source(str(SAMPLES / "flood.pcap.gz")), Settings()) as opened:
        for batch in opened.read_batches(Needs.of("packets")):
            assert isinstance(batch, PacketBatch)
            list(meter.update(batch.packets))


def _scan_sample(sample: Path) -> None:
    has_exports = sample.name.startswith("exports")
    with TemporaryDirectory() as state:
        options = {"intel": _INDICATORS, "exports": has_exports, "include_all": True, "state": state}
        list(scan(sample, cases=False, on_input=lambda report: None, **options))
