"""Telling a flood's own packets from the other flows of one packet, such as a scan's.

A spoofed flood makes a flow of each packet. Handing those on would fill every detector's tables, while `ddos` has
already counted them. So when they overflow the flow table, each target keeps a sample, and all other flows stay.
"""

from collections.abc import Sequence
from ipaddress import ip_network
from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import draw_seed, kernel, mix, step
from threatsift.traffic.addresses import PRIVATE, split_address
from threatsift.traffic.flows.flow_table import LEFT_OUT, OPEN

# How many flows of one packet a target keeps each time that the table overflows.
_SAMPLE_PACKETS = 256
# An inside address that sends more than this to a flooded host is no forged one, and may be scanning its ports.
_FORGED_SENDER_PACKETS = 8
_COUNTERS = 1 << 18


def leave_out_floods(flows: Array, inside: Sequence[str]) -> int:
    """Mark the ended flows that are single packets of a flood as `LEFT_OUT`, and return their number."""
    networks = [ip_network(text) for text in (*PRIVATE, *inside)]
    bounds = np.array([(*split_address(network[0]), *split_address(network[-1])) for network in networks], np.uint64)
    by_target, by_sender = np.zeros((2, _COUNTERS), np.uint32)
    return _mark_flood_packets(flows, bounds, draw_seed(), by_target, by_sender)


@step
def _is_from_inside(flow: Any, bounds: Array) -> Any:
    is_inside = False
    for row in range(len(bounds)):
        is_above = (flow.src_high >= bounds[row, 0]) & (flow.src_low >= bounds[row, 1])
        is_inside |= is_above & (flow.src_high <= bounds[row, 2]) & (flow.src_low <= bounds[row, 3])
    return is_inside


@kernel
def _mark_flood_packets(flows: Array, bounds: Array, seed: Any, by_target: Array, by_sender: Array) -> int:
    left_out, mask = 0, np.uint64(_COUNTERS - 1)
    for position in range(len(flows)):
        flow = flows[position]
        if flow.ending == OPEN or flow.fwd_packets + flow.bwd_packets > 1:
            continue
        if _is_from_inside(flow, bounds):
            # The target is one address, so that a sweep of the victim's network is kept in full.
            target = mix(mix(seed, flow.dst_high), flow.dst_low) & mask
            sender = mix(mix(seed, flow.src_high), flow.src_low) & mask
            by_sender[sender] += 1
            if by_sender[sender] > _FORGED_SENDER_PACKETS:
                continue
        else:
            # The target is a /16 or a /48, over which a flood may be spread.
            target = mix(seed, (flow.dst_high if flow.dst_high else flow.dst_low) >> np.uint64(16)) & mask
        by_target[target] += 1
        if by_target[target] > _SAMPLE_PACKETS:
            flow.ending = LEFT_OUT
            left_out += 1
    return left_out
