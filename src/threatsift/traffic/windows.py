"""Traffic summed into strands: one direction of one conversation, of one kind, in one half second.

Strands hold only sums, minima and maxima, so tables built from any split of the traffic merge into
the same table. A flow from a log is a strand that lasts as long as the flow did.
"""

from typing import Any

import numpy as np
import polars as pl

from threatsift.arrays import Array
from threatsift.kernels import (
    empty_table,
    find_slot,
    fingerprint,
    int64,
    kernel,
    mix,
    random_seed,
    step,
)
from threatsift.traffic.flow_table import FLOW
from threatsift.traffic.packets import ACK, FIN, ICMP, ICMPV6, LATER_FRAGMENT, PSH, RST, SYN, TCP, UDP
from threatsift.traffic.records import select, to_records

TICK_US = 500_000

# Kinds are bits, so that all that a conversation's side sent fits in one number.
OPENS, ACCEPTS, CARRIES, RESETS, ODD_FLAGS, NO_FLAGS_KNOWN, DATAGRAM, FRAGMENT, PING, ICMP_ANSWER = (
    1 << bit for bit in range(10)
)

STRAND = np.dtype(
    [
        ("first_us", "i8"),
        ("last_us", "i8"),
        ("src_high", "u8"),
        ("src_low", "u8"),
        ("dst_high", "u8"),
        ("dst_low", "u8"),
        ("packets", "i8"),
        ("ip_bytes", "i8"),
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("smallest_bytes", "u2"),
        ("largest_bytes", "u2"),
        ("kind", "u2"),
        ("protocol", "u1"),
        ("is_flow", "u1"),
        # Already judged, and kept only as the context of its successors.
        ("is_context", "u1"),
    ],
    align=True,
)
_SLOT = np.dtype([("key", "u8"), ("strand", "u8")])
_MOST = 1 << 44  # of packets or bytes in a logged flow; keeps all sums far from overflow


@step
def _packet_kind(packet: Any) -> int:
    if packet.fragment == LATER_FRAGMENT:
        return FRAGMENT
    if packet.protocol == TCP:
        if packet.flags & RST:
            return RESETS
        if packet.flags & SYN:
            return ACCEPTS if packet.flags & ACK else OPENS
        return CARRIES if packet.flags & ACK else ODD_FLAGS
    if packet.protocol in (ICMP, ICMPV6):
        return PING if packet.flags == (8 if packet.protocol == ICMP else 128) else ICMP_ANSWER
    return DATAGRAM


@kernel
def _packet_strands(packets: Array, strands: Array) -> None:
    for number in range(len(packets)):
        packet, strand = packets[number], strands[number]
        strand.first_us = strand.last_us = packet.time_us
        strand.src_high, strand.src_low, strand.src_port = packet.src_high, packet.src_low, packet.src_port
        strand.dst_high, strand.dst_low, strand.dst_port = packet.dst_high, packet.dst_low, packet.dst_port
        strand.packets, strand.ip_bytes = 1, packet.ip_bytes
        strand.smallest_bytes = strand.largest_bytes = min(packet.ip_bytes, 65535)
        strand.kind, strand.protocol, strand.is_flow, strand.is_context = (
            _packet_kind(packet),
            packet.protocol,
            0,
            0,
        )


@step
def _flow_kind(flow: Any, forward: bool) -> int:
    """The kind of a flow's side, of which only the union of its flags is known."""
    flags, other = (flow.fwd_tcp_flags, flow.bwd_tcp_flags) if forward else (flow.bwd_tcp_flags, flow.fwd_tcp_flags)
    if flow.protocol == TCP:
        if flags == 0:
            return NO_FLAGS_KNOWN
        if flags & SYN:
            if not flags & ACK:
                return OPENS
            # SYN and ACK alone are one packet from a server, or two from a client that sent no data yet.
            is_client = forward and flow.fwd_packets > 1 and flow.dst_port < flow.src_port
            return OPENS | CARRIES if flags & (PSH | FIN) or other & SYN or is_client else ACCEPTS
        if flags & RST and not flags & (PSH | FIN):
            return RESETS
        return CARRIES if flags & ACK else ODD_FLAGS
    if flow.protocol in (ICMP, ICMPV6):
        return PING if forward else ICMP_ANSWER
    # Exporters write later fragments as UDP without ports.
    return FRAGMENT if flow.protocol == UDP and flow.src_port == 0 and flow.dst_port == 0 else DATAGRAM


@kernel
def _flow_strands(flows: Array, clock_step_us: int, strands: Array) -> int:
    count = 0
    for number in range(len(flows)):
        flow = flows[number]
        # A fixed scatter over the clock's step, the same in every run.
        scatter = mix(mix(flow.src_low, flow.src_port) + flow.dst_port, flow.end_us) % np.uint64(clock_step_us)
        for forward in (True, False):
            strand = strands[count]
            strand.packets = flow.fwd_packets if forward else flow.bwd_packets
            if strand.packets == 0:
                continue
            strand.first_us, strand.last_us = (
                flow.start_us + int64(scatter),
                flow.end_us + int64(scatter),
            )
            if forward:
                strand.src_high, strand.src_low, strand.src_port = flow.src_high, flow.src_low, flow.src_port
                strand.dst_high, strand.dst_low, strand.dst_port = flow.dst_high, flow.dst_low, flow.dst_port
            else:
                strand.src_high, strand.src_low, strand.src_port = flow.dst_high, flow.dst_low, flow.dst_port
                strand.dst_high, strand.dst_low, strand.dst_port = flow.src_high, flow.src_low, flow.src_port
            strand.ip_bytes = flow.fwd_ip_bytes if forward else flow.bwd_ip_bytes
            strand.smallest_bytes = strand.largest_bytes = min(strand.ip_bytes // strand.packets, 65535)
            strand.kind, strand.protocol = _flow_kind(flow, forward), flow.protocol
            strand.is_flow, strand.is_context = 1, 0
            count += 1
    return count


def packet_strands(packets: Array) -> Array:
    strands = np.empty(len(packets), STRAND)
    _packet_strands(packets, strands)
    return strands


def flow_strands(flows: pl.DataFrame, clock_step_us: int) -> Array:
    columns = {"end_us": pl.col("start_us") + pl.col("duration_us")}
    for side in ("fwd", "bwd"):
        payload, ip_bytes = pl.col(f"{side}_payload_bytes"), pl.col(f"{side}_ip_bytes")
        sent = (ip_bytes.fill_null(payload) > 0).fill_null(side == "fwd").cast(pl.Int64)
        packets = pl.col(f"{side}_packets").fill_null(sent).clip(0, (1 << 32) - 1)
        columns[f"{side}_packets"] = packets
        columns[f"{side}_ip_bytes"] = ip_bytes.fill_null(payload + 40 * packets).clip(0, _MOST)
    records = to_records(
        flows.select(pl.col("^(src|dst)_.*$", "^.*_tcp_flags$"), "protocol", "start_us", **columns), FLOW
    )
    strands = np.empty(2 * len(records) + 1, STRAND)
    return strands[: _flow_strands(records, clock_step_us, strands)]


@kernel
def _strand_keys(strands: Array, seed: Any, keys: Array) -> None:
    for number in range(len(strands)):
        strand = strands[number]
        source = mix(mix(seed, strand.src_high), strand.src_low)
        destination = mix(mix(~seed, strand.dst_high), strand.dst_low)
        ports = int64(strand.src_port) << 48 | int64(strand.dst_port) << 32
        what = mix(source + destination, ports | int64(strand.kind) << 8 | strand.protocol)
        when = (
            mix(strand.first_us, seed) + np.uint64(strand.last_us)
            if strand.is_flow
            else np.uint64(strand.first_us // TICK_US)
        )
        keys[number] = fingerprint(what, when)


@kernel
def _add(arrivals: Array, keys: Array, strands: Array, used: int, index: Array) -> tuple[int, int]:
    for number in range(len(arrivals)):
        if used == len(strands):
            return number, used
        arrival = arrivals[number]
        slot = index[find_slot(index, keys[number])]
        if slot.key == 0 or arrival.is_context:
            if not arrival.is_context:
                slot.key, slot.strand = keys[number], used
            strands[used] = arrival
            used += 1
        else:
            strand = strands[slot.strand]
            strand.packets += arrival.packets
            strand.ip_bytes += arrival.ip_bytes
            strand.first_us, strand.last_us = (
                min(strand.first_us, arrival.first_us),
                max(strand.last_us, arrival.last_us),
            )
            strand.smallest_bytes = min(strand.smallest_bytes, arrival.smallest_bytes)
            strand.largest_bytes = max(strand.largest_bytes, arrival.largest_bytes)
    return len(arrivals), used


class StrandTable:
    """A bounded table of strands. Its owner makes room when `add` takes less than it was given."""

    def __init__(self, capacity: int) -> None:
        self._strands = np.empty(capacity, STRAND)
        self._index = empty_table(capacity, _SLOT)
        self._used = 0
        self._seed = random_seed()

    @property
    def strands(self) -> Array:
        return self._strands[: self._used]

    def add(self, strands: Array) -> int:
        """Sum the strands into the table, and return how many of them fitted."""
        keys = np.empty(len(strands), np.uint64)
        _strand_keys(strands, self._seed, keys)
        taken, self._used = _add(strands, keys, self._strands, self._used, self._index)
        return taken

    def keep(self, wanted: Array) -> None:
        kept = select(self.strands, wanted)
        self._index.view(np.uint8).fill(0)
        self._used = 0
        self.add(kept)
