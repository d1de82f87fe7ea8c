"""The swarm paper's samples."""

import numpy as np

from tests.synthetic.captures import ACK, PCAP_HEADER, TCP, packets, pcap_records
from threatsift.learning.data.labelled_captures import LabelledCapture
from threatsift.learning.data.labelled_tables import Labelling
from threatsift.learning.recipes.c2.address_samples import collect_address_samples


def test_a_twin_is_not_sampled_twice(tmp_path):
    twins = {"whole.pcap": ("headers.pcap",), "headers.pcap": (), "other.pcap": ()}
    for name in twins:
        talk = packets(np.arange(2.0), "10.0.0.5", "192.0.2.1", 50_000, 443, TCP, ACK)
        (tmp_path / name).write_bytes(PCAP_HEADER + pcap_records(talk))
    captures = [LabelledCapture(str(tmp_path / name), False, "benign", twins=twins[name]) for name in twins]
    sampled = set(collect_address_samples(captures, Labelling())["path"])
    assert sampled == {str(tmp_path / "whole.pcap"), str(tmp_path / "other.pcap")}
