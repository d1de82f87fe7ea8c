"""Attribute set B against Wireshark's own."""

import re
import shutil
import subprocess

import pytest

from tests.support import batches_of
from threatsift.tables.records import concatenate
from threatsift.traffic.address_statistics import SET_B, compute_address_windows, count_ticks
from threatsift.traffic.addresses import format_addresses


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
def test_set_b_is_what_tshark_prints(captures):
    path = captures / "malware/hancitor_2020-04-15.pcap.gz"
    printed = subprocess.check_output(["tshark", "-r", path, "-q", "-z", "ip_hosts,tree"], text=True)
    expected = {
        fields[0]: [float(field.strip("%")) for field in fields[1:]]
        for fields in map(str.split, re.findall(r"(?m)^ \d.*", printed))
    }
    packets = concatenate([batch.packets for batch in batches_of(path)])
    packets["time_us"] -= packets["time_us"][0]  # Wireshark counts its ticks from the first packet
    windows = compute_address_windows(count_ticks(packets), window_us=10**12)
    ours = dict(zip(format_addresses(windows["high"], windows["low"]), windows.select(SET_B).rows(), strict=True))
    assert len(expected) > 5 and ours.keys() == expected.keys()
    for address, values in expected.items():
        for measured, value, places in zip(ours[address], values, (0, 4, 2, 4, 3), strict=True):
            assert measured == pytest.approx(value, abs=0.51 * 10**-places)
