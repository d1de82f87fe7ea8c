"""The kernels of the flow table, which assign packets to flows and retire the flows that have ended.

Live flows lie densely in one array, found through an open-addressing index. Retiring compacts the array and rebuilds
the index, so the index never needs deletions.
"""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import hash_endpoint, kernel, mix, step
from threatsift._util.prefetching import AHEAD, prefetch
from threatsift.traffic.packets.schema import ACK, FIN, RST, SYN, TCP
from threatsift.traffic.services import UNKNOWN, UNSEEN

# Gaps above this are idle time, as CICFlowMeter defines it.
IDLE_GAP_US = 5_000_000

OPEN, TIMED_OUT, CLOSED, PORTS_REUSED, TOO_LONG, EVICTED, INPUT_ENDED = range(7)
ENDINGS = ("open", "idle", "closed", "ports reused", "too long", "evicted", "input ended")
# In place of an ending, for a flow that is retired without being handed on.
LEFT_OUT = 255
# What would be lost by ending a flow early, from nothing to the unity of a conversation.
WORTHLESS, UNANSWERED_OR_BRIEF, CONVERSATION = range(3)
_FEWEST_CONVERSATION_PACKETS = 4

FLOW = np.dtype(
    [
        ("src_high", "u8"),
        ("src_low", "u8"),
        ("dst_high", "u8"),
        ("dst_low", "u8"),
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("protocol", "u1"),
        ("ending", "u1"),
        ("fwd_tcp_flags", "u1"),
        ("bwd_tcp_flags", "u1"),
        ("start_us", "i8"),
        ("end_us", "i8"),
        ("fwd_packets", "u4"),
        ("bwd_packets", "u4"),
        ("fwd_ip_bytes", "u8"),
        ("bwd_ip_bytes", "u8"),
        ("fwd_payload_bytes", "u8"),
        ("bwd_payload_bytes", "u8"),
        ("fwd_payload_min_bytes", "u4"),
        ("fwd_payload_max_bytes", "u4"),
        ("bwd_payload_min_bytes", "u4"),
        ("bwd_payload_max_bytes", "u4"),
        ("ack_packets", "u4"),
        ("idle_gaps", "u2"),  # each is over 5 s, so this is enough for a flow of 90 hours
        ("fwd_service", "u1"),
        ("bwd_service", "u1"),
        ("idle_us", "i8"),
        ("gap_max_us", "i8"),
        ("first_sequence", "u4"),
        ("tag", "u4"),
        ("source", "u4"),  # of its first packet
    ],
    align=True,
)
# `flow` is the position in the array plus one, so that 0 marks a free slot.
SLOT = np.dtype([("tag", "u4"), ("flow", "u4")])
TIMEOUTS = np.dtype([("tcp_us", "i8"), ("closed_us", "i8"), ("other_us", "i8"), ("active_us", "i8")])


@step
def _is_closed(flow: Any) -> Any:
    either, both = flow.fwd_tcp_flags | flow.bwd_tcp_flags, flow.fwd_tcp_flags & flow.bwd_tcp_flags
    return (either & RST) != 0 or (both & FIN) != 0


@step
def _find_ending(flow: Any, now_us: int, timeouts: Any) -> int:
    """Return why the flow has ended by this time, or `OPEN`."""
    # Absolute, so that a clock that is set back also ends the flows from before.
    silence_us = max(now_us - flow.end_us, flow.start_us - now_us)
    if flow.protocol != TCP:
        if silence_us > timeouts.other_us:
            return TIMED_OUT
    elif silence_us > timeouts.closed_us and _is_closed(flow):
        return CLOSED
    elif silence_us > timeouts.tcp_us:
        return TIMED_OUT
    return TOO_LONG if now_us - flow.start_us > timeouts.active_us else OPEN


@step
def _opens_another_connection(flow: Any, packet: Any, forward: bool) -> Any:
    if packet.protocol != TCP or packet.flags & (SYN | ACK) != SYN:
        return False
    if forward:
        return packet.sequence != flow.first_sequence
    # A SYN from the other side of a young connection is a simultaneous open.
    return _is_closed(flow) or not flow.fwd_tcp_flags & SYN


@step
def _begin(flow: Any, packet: Any, tag: Any) -> None:
    flow.src_high, flow.src_low, flow.src_port = packet.src_high, packet.src_low, packet.src_port
    flow.dst_high, flow.dst_low, flow.dst_port = packet.dst_high, packet.dst_low, packet.dst_port
    flow.protocol, flow.ending, flow.tag, flow.first_sequence = packet.protocol, OPEN, tag, packet.sequence
    flow.start_us = flow.end_us = packet.time_us
    flow.source = packet.source
    flow.fwd_tcp_flags = flow.bwd_tcp_flags = flow.fwd_packets = flow.bwd_packets = 0
    flow.fwd_ip_bytes = flow.bwd_ip_bytes = flow.fwd_payload_bytes = flow.bwd_payload_bytes = 0
    flow.fwd_payload_min_bytes = packet.payload_bytes
    flow.fwd_payload_max_bytes = flow.bwd_payload_min_bytes = flow.bwd_payload_max_bytes = 0
    flow.ack_packets = flow.idle_gaps = flow.idle_us = flow.gap_max_us = 0
    flow.fwd_service = flow.bwd_service = UNSEEN


@step
def _note_service(flow: Any, packet: Any, forward: bool) -> None:
    """Record the protocol that the first payload of each direction speaks.

    A client's first payload is known by its sequence number, even if it comes late.
    """
    if not forward:
        if not flow.bwd_payload_bytes:
            flow.bwd_service = packet.service
    elif packet.protocol == TCP and flow.fwd_tcp_flags & SYN:
        is_first = packet.sequence == (flow.first_sequence + 1) & 0xFFFFFFFF
        if flow.fwd_service <= UNKNOWN and (is_first or (not flow.fwd_payload_bytes and packet.service != UNKNOWN)):
            flow.fwd_service = packet.service
    elif not flow.fwd_payload_bytes:
        flow.fwd_service = packet.service


@step
def _count_packet(flow: Any, packet: Any, forward: bool) -> None:
    gap_us = packet.time_us - flow.end_us
    flow.gap_max_us = max(flow.gap_max_us, gap_us)
    if gap_us > IDLE_GAP_US:
        flow.idle_gaps += 1
        flow.idle_us += gap_us
    flow.start_us, flow.end_us = min(flow.start_us, packet.time_us), max(flow.end_us, packet.time_us)
    flags = packet.flags if packet.protocol == TCP else 0
    flow.ack_packets += (flags & ACK) != 0
    payload = packet.payload_bytes
    if packet.service != UNSEEN:
        _note_service(flow, packet, forward)
    if forward:
        flow.fwd_packets += 1
        flow.fwd_ip_bytes += packet.ip_bytes
        flow.fwd_payload_bytes += payload
        flow.fwd_tcp_flags |= flags
        flow.fwd_payload_min_bytes = min(flow.fwd_payload_min_bytes, payload)
        flow.fwd_payload_max_bytes = max(flow.fwd_payload_max_bytes, payload)
    else:
        flow.bwd_payload_min_bytes = min(flow.bwd_payload_min_bytes, payload) if flow.bwd_packets else payload
        flow.bwd_payload_max_bytes = max(flow.bwd_payload_max_bytes, payload)
        flow.bwd_packets += 1
        flow.bwd_ip_bytes += packet.ip_bytes
        flow.bwd_payload_bytes += payload
        flow.bwd_tcp_flags |= flags


@step
def _goes_forward(flow: Any, packet: Any) -> Any:
    return (
        (flow.src_low == packet.src_low) & (flow.dst_low == packet.dst_low)
        & (flow.src_port == packet.src_port) & (flow.dst_port == packet.dst_port)
        & (flow.src_high == packet.src_high) & (flow.dst_high == packet.dst_high)
    )  # fmt: skip


@step
def _goes_backward(flow: Any, packet: Any) -> Any:
    return (
        (flow.src_low == packet.dst_low) & (flow.dst_low == packet.src_low)
        & (flow.src_port == packet.dst_port) & (flow.dst_port == packet.src_port)
        & (flow.src_high == packet.dst_high) & (flow.dst_high == packet.src_high)
    )  # fmt: skip


@kernel
def tag_packets(packets: Array, seed: Any, tags: Array) -> None:
    """Hash each packet's conversation, alike in both directions.

    This is a pass of its own, so that the table's cache misses can overlap instead of waiting for hashes.
    """
    for number in range(len(packets)):
        packet = packets[number]
        source = hash_endpoint(seed, packet.src_high, packet.src_low, packet.src_port)
        destination = hash_endpoint(seed, packet.dst_high, packet.dst_low, packet.dst_port)
        tags[number] = mix(source + destination, packet.protocol)


@kernel
def assign_packets(
    packets: Array, tags: Array, flows: Array, used: int, index: Array, timeouts: Array
) -> tuple[int, int]:
    """Add packets to their flows until `flows` is full, and return the packets taken and the flows in use.

    A flow that a packet finds expired stays in place with its `ending` set, until `retire_flows`.
    """
    mask = len(index) - 1
    for number in range(len(packets)):
        if used == len(flows):
            return number, used
        if number + 2 * AHEAD < len(packets):  # first the slot, and once that has come, its flow
            prefetch(index, tags[number + 2 * AHEAD] & mask)
            prefetch(flows, index[tags[number + AHEAD] & mask].flow - 1)
        packet, tag = packets[number], tags[number]
        slot = tag & mask
        forward = True
        position = -1
        while index[slot].flow:
            if index[slot].tag == tag:
                flow = flows[index[slot].flow - 1]
                forward = _goes_forward(flow, packet)
                if flow.protocol == packet.protocol and (forward | _goes_backward(flow, packet)):
                    flow.ending = _find_ending(flow, packet.time_us, timeouts[0])
                    if flow.ending == OPEN and _opens_another_connection(flow, packet, forward):
                        flow.ending = PORTS_REUSED
                    if flow.ending == OPEN:
                        position = index[slot].flow - 1
                    break
            slot = (slot + 1) & mask
        if position < 0:
            position, forward, used = used, True, used + 1
            index[slot].tag, index[slot].flow = tag, used
            _begin(flows[position], packet, tag)
        _count_packet(flows[position], packet, forward)
    return len(packets), used


@kernel
def mark_expired(flows: Array, now_us: int, timeouts: Array) -> int:
    """Set the `ending` of flows that have expired by `now_us`, and return how many flows have one."""
    ended = 0
    for position in range(len(flows)):
        flow = flows[position]
        if flow.ending == OPEN:
            flow.ending = _find_ending(flow, now_us, timeouts[0])
        ended += flow.ending != OPEN
    return ended


@step
def _rank_worth(flow: Any) -> int:
    packets = flow.fwd_packets + flow.bwd_packets
    if packets == 1 or _is_closed(flow):
        return WORTHLESS
    has_data = flow.fwd_payload_bytes + flow.bwd_payload_bytes > 0
    is_conversation = flow.bwd_packets > 0 and has_data and packets >= _FEWEST_CONVERSATION_PACKETS
    return CONVERSATION if is_conversation else UNANSWERED_OR_BRIEF


@kernel
def mark_evicted(flows: Array, wanted: int, worth: int) -> int:
    """End up to `wanted` open flows of this worth, the oldest first, and return their number."""
    evicted = 0
    for position in range(len(flows)):
        if evicted >= wanted:
            break
        flow = flows[position]
        if flow.ending == OPEN and _rank_worth(flow) == worth:
            flow.ending = EVICTED
            evicted += 1
    return evicted


@kernel
def retire_flows(flows: Array, index: Array, retired: Array) -> tuple[int, int]:
    """Move ended flows to `retired` and open ones to the front, fill the cleared `index`, and count both."""
    mask = len(index) - 1
    kept = moved = 0
    for position in range(len(flows)):
        if position + AHEAD < len(flows):
            prefetch(index, flows[position + AHEAD].tag & mask)
        if flows[position].ending != OPEN:
            if flows[position].ending != LEFT_OUT:
                retired[moved] = flows[position]
                moved += 1
            continue
        if kept != position:
            flows[kept] = flows[position]
        slot = flows[kept].tag & mask
        while index[slot].flow:
            slot = (slot + 1) & mask
        index[slot].tag, index[slot].flow = flows[kept].tag, kept + 1
        kept += 1
    return kept, moved
