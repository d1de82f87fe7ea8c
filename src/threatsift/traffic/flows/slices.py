"""Traffic summed into flow slices: one direction of one conversation, of one kind, in one half second.

Slices hold sums, minima and maxima, so the order in which traffic arrives does not change them. A flow from a log is a
slice that lasts as long as the flow did.
"""

from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import draw_seed, int64, kernel, make_hash_table, mix, step
from threatsift._util.prefetching import AHEAD, prefetch
from threatsift.tables.factorize import find_slot
from threatsift.tables.records import or_zero, to_records
from threatsift.traffic.flows.flow_table import FLOW
from threatsift.traffic.packets.schema import ACK, FIN, ICMP, ICMPV6, LATER_FRAGMENT, PSH, RST, SYN, TCP, UDP

TICK_US = 500_000

# Kinds are bits, so that all that a conversation's side sent fits in one number.
OPENS, ACCEPTS, CARRIES, RESETS, ODD_FLAGS, NO_FLAGS_KNOWN, DATAGRAM, FRAGMENT, PING, ICMP_ANSWER = (
    1 << bit for bit in range(10)
)

FLOW_SLICE = np.dtype(
    [
        ("first_us", "i8"),
        ("last_us", "i8"),
        ("src_high", "u8"),
        ("src_low", "u8"),
        ("dst_high", "u8"),
        ("dst_low", "u8"),
        ("packets", "i8"),
        ("ip_bytes", "i8"),
        ("source", "u4"),  # of the first packet or flow that was added
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("smallest_bytes", "u2"),
        ("largest_bytes", "u2"),
        ("kind", "u2"),
        ("protocol", "u1"),
        ("is_flow", "u1"),
        # Not 0 once it was judged. It is then kept as the context of others, and is no longer summed with any.
        ("is_context", "u1"),
    ],
    align=True,
)
# Of a flow's many fields, only these are copied to make its slices.
_SIDE_FIELDS = [f"{side}_{what}" for side in ("src", "dst") for what in ("high", "low", "port")]
_SIDE_FIELDS += [f"{side}_{what}" for side in ("fwd", "bwd") for what in ("packets", "ip_bytes", "tcp_flags")]
_SLICED_FLOW = np.dtype(
    [(name, FLOW[name]) for name in (*_SIDE_FIELDS, "protocol", "start_us", "end_us", "source")], align=True
)
_MOST = 1 << 44  # of packets or bytes in a logged flow; keeps all sums far from overflow


@step
def _classify_packet(packet: Any) -> int:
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
def _write_packet_slices(packets: Array, slices: Array) -> None:
    for number in range(len(packets)):
        packet, flow_slice = packets[number], slices[number]
        flow_slice.first_us = flow_slice.last_us = packet.time_us
        flow_slice.src_high, flow_slice.src_low, flow_slice.src_port = packet.src_high, packet.src_low, packet.src_port
        flow_slice.dst_high, flow_slice.dst_low, flow_slice.dst_port = packet.dst_high, packet.dst_low, packet.dst_port
        flow_slice.packets, flow_slice.ip_bytes = 1, packet.ip_bytes
        flow_slice.smallest_bytes = flow_slice.largest_bytes = min(packet.ip_bytes, 65535)
        flow_slice.kind, flow_slice.protocol, flow_slice.source = (
            _classify_packet(packet),
            packet.protocol,
            packet.source,
        )
        flow_slice.is_flow = flow_slice.is_context = 0


@step
def _classify_side(flow: Any, forward: bool) -> int:
    """Return the kind of one side of a flow, of which only the union of its flags is known."""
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
def _write_flow_slices(flows: Array, clock_step_us: int, slices: Array) -> int:
    count = 0
    for number in range(len(flows)):
        flow = flows[number]
        # A fixed scatter over the clock's step, the same in every run.
        scatter = mix(mix(flow.src_low, flow.src_port) + flow.dst_port, flow.end_us) % np.uint64(clock_step_us)
        for forward in (True, False):
            side = slices[count]
            side.packets = flow.fwd_packets if forward else flow.bwd_packets
            if side.packets == 0:
                continue
            side.first_us, side.last_us = (flow.start_us + int64(scatter), flow.end_us + int64(scatter))
            if forward:
                side.src_high, side.src_low, side.src_port = (flow.src_high, flow.src_low, flow.src_port)
                side.dst_high, side.dst_low, side.dst_port = (flow.dst_high, flow.dst_low, flow.dst_port)
            else:
                side.src_high, side.src_low, side.src_port = (flow.dst_high, flow.dst_low, flow.dst_port)
                side.dst_high, side.dst_low, side.dst_port = (flow.src_high, flow.src_low, flow.src_port)
            side.ip_bytes = flow.fwd_ip_bytes if forward else flow.bwd_ip_bytes
            side.smallest_bytes = side.largest_bytes = min(side.ip_bytes // side.packets, 65535)
            side.kind, side.protocol = _classify_side(flow, forward), flow.protocol
            side.is_flow, side.is_context, side.source = 1, 0, flow.source
            count += 1
    return count


def slice_packets(packets: Array) -> Array:
    """Make a slice of each packet."""
    slices = np.empty(len(packets), FLOW_SLICE)
    _write_packet_slices(packets, slices)
    return slices


def _estimate_amounts(flows: pl.DataFrame, side: str) -> tuple[Array, Array]:
    """Return the packets and IP bytes of one side. What a log lacks is estimated from what it has."""
    packets, ip_bytes, payload = (flows[f"{side}_{what}"] for what in ("packets", "ip_bytes", "payload_bytes"))
    counts, sizes = or_zero(packets), or_zero(ip_bytes)
    if not (packets.has_nulls() or ip_bytes.has_nulls()):
        return counts.clip(0, (1 << 32) - 1), sizes.clip(0, _MOST)
    lacks_size, has_payload = ip_bytes.is_null().to_numpy(), payload.is_not_null().to_numpy()
    if packets.has_nulls():
        sent = np.where(lacks_size, np.where(has_payload, or_zero(payload) > 0, side == "fwd"), sizes > 0)
        counts = np.where(packets.is_null().to_numpy(), sent, counts)
    counts = counts.clip(0, (1 << 32) - 1)
    if ip_bytes.has_nulls():
        sizes = np.where(lacks_size & has_payload, or_zero(payload) + 40 * counts, sizes)
    return counts, sizes.clip(0, _MOST)


def slice_flows(flows: pl.DataFrame, clock_step_us: int) -> Array:
    """Make a slice of each side of each flow that sent anything."""
    amounts = {"end_us": or_zero(flows["start_us"]) + or_zero(flows["duration_us"])}
    for side in ("fwd", "bwd"):
        amounts[f"{side}_packets"], amounts[f"{side}_ip_bytes"] = _estimate_amounts(flows, side)
    records = to_records(pl.DataFrame(flows.to_dict() | amounts), _SLICED_FLOW)
    slices = np.empty(2 * len(records) + 1, FLOW_SLICE)
    return slices[: _write_flow_slices(records, clock_step_us, slices)]


@kernel
def _hash_slices(slices: Array, seed: Any, keys: Array) -> None:
    for number in range(len(slices)):
        flow_slice = slices[number]
        source = mix(mix(seed, flow_slice.src_high), flow_slice.src_low)
        destination = mix(mix(~seed, flow_slice.dst_high), flow_slice.dst_low)
        ports = int64(flow_slice.src_port) << 48 | int64(flow_slice.dst_port) << 32
        what = mix(source + destination, ports | int64(flow_slice.kind) << 8 | flow_slice.protocol)
        when = (
            mix(flow_slice.first_us, seed) + np.uint64(flow_slice.last_us)
            if flow_slice.is_flow
            else np.uint64(flow_slice.first_us // TICK_US)
        )
        keys[number] = mix(what, when)


@kernel
def _add(arrivals: Array, keys: Array, slices: Array, used: int, index: Array) -> tuple[int, int]:
    mask = np.uint64(len(index) - 1)
    for number in range(len(arrivals)):
        if used == len(slices):
            return number, used
        if number + 2 * AHEAD < len(arrivals):  # first the slot, and once that has come, its slice
            prefetch(index, keys[number + 2 * AHEAD] & mask)
            prefetch(slices, int64(index[keys[number + AHEAD] & mask] & mask) - 1)
        arrival, slot = arrivals[number], find_slot(index, keys[number])
        if not index[slot] or arrival.is_context:
            if not arrival.is_context:
                index[slot] = keys[number] - (keys[number] & mask) | np.uint64(used + 1)
            slices[used] = arrival
            used += 1
        else:
            flow_slice = slices[int64(index[slot] & mask) - 1]
            flow_slice.packets += arrival.packets
            flow_slice.ip_bytes += arrival.ip_bytes
            flow_slice.first_us = min(flow_slice.first_us, arrival.first_us)
            flow_slice.last_us = max(flow_slice.last_us, arrival.last_us)
            flow_slice.smallest_bytes = min(flow_slice.smallest_bytes, arrival.smallest_bytes)
            flow_slice.largest_bytes = max(flow_slice.largest_bytes, arrival.largest_bytes)
    return len(arrivals), used


class SliceTable:
    """A bounded table of slices. Its owner makes room when `add` takes less than it was given."""

    def __init__(self, capacity: int) -> None:
        self._slices, self._spare = np.empty(capacity, FLOW_SLICE), np.empty(capacity, FLOW_SLICE)
        self._index = make_hash_table(capacity, np.dtype(np.uint64))
        self._used = 0
        self._seed = draw_seed()

    @property
    def slices(self) -> Array:
        return self._slices[: self._used]

    def add(self, slices: Array) -> int:
        """Sum the slices into the table, and return how many of them fitted."""
        keys = np.empty(len(slices), np.uint64)
        _hash_slices(slices, self._seed, keys)
        taken, self._used = _add(slices, keys, self._slices, self._used, self._index)
        return taken

    def unindex(self) -> None:
        """Keep later slices from being summed with those that are here now."""
        self._index.fill(0)

    def shrink(self) -> None:
        """Give back the memory of the slices from before the latest restart."""
        self._spare = np.empty(len(self._spare), FLOW_SLICE)

    def restart(self, slices: Array) -> None:
        """Keep only these slices. The array that `slices` gave before stays valid until the next restart."""
        self._slices, self._spare, self._used = self._spare, self._slices, 0
        self.unindex()
        self.add(slices)
