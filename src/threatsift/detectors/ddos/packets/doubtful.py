"""The quick test that a batch of flows holds no packet flood, and nothing with a quarter of a flood's strength."""

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.times import SECOND_US
from threatsift.detectors.ddos import vectors
from threatsift.detectors.ddos.packets.rules import LEAST_STRENGTH, Limits
from threatsift.records.batches import FlowBatch
from threatsift.tables.factorize import Numbering
from threatsift.tables.records import or_zero
from threatsift.traffic.flows.slices import slice_flows
from threatsift.traffic.packets.schema import ACK, SYN, TCP, UDP


def has_few_doubtful_packets(batch: FlowBatch, limits: Limits) -> bool:
    """Tell whether no /16 or /48 gets many packets in a second from the flows that are not plainly answered."""
    flows = batch.flows
    if "sampling" in flows and (flows["sampling"] > 1).any():
        return False
    protocol, sent, received = (or_zero(flows[name]) for name in ("protocol", "fwd_tcp_flags", "bwd_tcp_flags"))
    is_two_way = (or_zero(flows["fwd_packets"]) > 0) & (or_zero(flows["bwd_packets"]) > 0)
    has_handshake = (sent & received & (SYN | ACK) == SYN | ACK) & (protocol == TCP)
    has_ports = (or_zero(flows["src_port"]) > 0) & (or_zero(flows["dst_port"]) > 0)
    is_answered = is_two_way & (has_handshake | ((protocol == UDP) & has_ports))
    if is_answered.all():
        return True
    slices = slice_flows(flows.filter(~is_answered), batch.clock_step_us)
    return not len(slices) or _find_peak_strength(slices, limits) < LEAST_STRENGTH


def _find_peak_strength(slices: Array, limits: Limits) -> float:
    """Return a strength that no block exceeds in any second. Each slice is taken for the weakest vector it could be."""
    rates = limits.packets_per_s
    least_of_tcp = min(rates[vectors.spell_name(vector)] for vector in range(vectors.SYN, vectors.ODD_TCP + 1))
    needed = np.where(slices["protocol"] == TCP, least_of_tcp, min(rates.values()))
    first_us, last_us = slices["first_us"], slices["last_us"]
    strengths = slices["packets"] * SECOND_US / (last_us - first_us).clip(SECOND_US) / needed
    blocks = np.where(slices["dst_high"] == 0, slices["dst_low"], slices["dst_high"]) >> np.uint64(16)
    # A slice's strength comes in its first second and goes after its last, so a running sum has each second's total.
    owners = Numbering(blocks).numbers
    seconds = np.concatenate([first_us // SECOND_US, last_us // SECOND_US + 1])
    changes = np.concatenate([strengths, -strengths])
    return float(changes[np.lexsort([changes, seconds, np.tile(owners, 2)])].cumsum().max())
