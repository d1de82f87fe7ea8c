"""The figures that a flood is reported with."""

import numpy as np
import pytest

from tests.support import floods
from tests.synthetic.captures import SYN, ip, packets, write_pcap


@pytest.mark.parametrize(
    ("start", "seconds", "rate", "when"),
    [
        (0.2, 0.023, 190_130, "while it lasted"),
        (0.99, 0.023, 190_130, "while it lasted"),
        (0.4, 1.2, 3644, "while it lasted"),
        (0.2, 0, 4373, "in the busiest second"),
    ],
)
def test_a_burst_is_reported_at_its_own_rate(tmp_path, start, seconds, rate, when):
    times, sources = start + np.linspace(0, seconds, 4373), ip("198.18.0.0") + np.arange(4373)
    (finding,) = floods(write_pcap(tmp_path / "a", packets(times, sources, "192.0.2.10", 40000, 443, flags=SYN)))
    assert finding.reasons[0] == f"{rate:,} packets/s and {rate * 320 / 1e6:.1f} Mbit/s {when}"
    assert finding.details["peak_packets_per_s"] == rate
    assert finding.details["packets_per_s"] == [[0, rate]]
