"""sFlow version 5 (sflow.org/sflow_version_5.txt). Each flow sample becomes a record of one packet."""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import parser, routine
from threatsift.traffic.flow_export.layouts import ETHERNET_LINK, MAX_RATE, RAW_LINK, UNSTATED, number_at, read_frame
from threatsift.traffic.packets.schema import IPV4_PREFIX

# The samples of one datagram.
SAMPLES = np.dtype([(name, "i8") for name in ("at", "end", "count", "time_us", "exporter")])

_FLOW_SAMPLE, _EXPANDED_FLOW_SAMPLE = 1, 3
_RAW_HEADER, _IPV4_FIELDS, _IPV6_FIELDS = 1, 3, 4
_HEADER_ETHERNET, _HEADER_IPV4, _HEADER_IPV6 = 1, 11, 12
_READ, _NOT_IP, _MALFORMED = range(3)


@parser
def _read_fields(data: Array, at: int, address_bytes: int, record: Any) -> None:
    """Read the sample of an agent that decodes the packet itself."""
    src, dst, ports = at + 8, at + 8 + address_bytes, at + 8 + 2 * address_bytes
    if address_bytes == 4:
        record.src_high, record.src_low = 0, IPV4_PREFIX | number_at(data, src, 4)
        record.dst_high, record.dst_low = 0, IPV4_PREFIX | number_at(data, dst, 4)
    else:
        record.src_high, record.src_low = number_at(data, src, 8), number_at(data, src + 8, 8)
        record.dst_high, record.dst_low = number_at(data, dst, 8), number_at(data, dst + 8, 8)
    record.fwd_packets, record.fwd_bytes, record.link_bytes = 1, number_at(data, at, 4), 0
    record.src_port, record.dst_port = number_at(data, ports, 4), number_at(data, ports + 4, 4)
    record.protocol, record.fwd_tcp_flags = data[at + 7], data[ports + 11]
    record.bwd_packets = record.bwd_bytes = record.bwd_tcp_flags = record.icmp_type = UNSTATED


@parser
def _read_sample(data: Array, at: int, end: int, is_expanded: bool, packet: Any, record: Any) -> int:
    head_bytes = 44 if is_expanded else 32
    if at + head_bytes > end:
        return _MALFORMED
    rate = number_at(data, at + (12 if is_expanded else 8), 4)
    record.sampling = rate if 0 < rate <= MAX_RATE else UNSTATED
    at, outcome = at + head_bytes, _NOT_IP
    for _ in range(number_at(data, at - 4, 4)):
        if at + 8 > end or at + 8 + number_at(data, at + 4, 4) > end:
            return _MALFORMED
        kind, length, at = number_at(data, at, 4), number_at(data, at + 4, 4), at + 8
        if kind == _RAW_HEADER and length >= 16:
            protocol, frame_bytes = number_at(data, at, 4), number_at(data, at + 4, 4) & 0xFFFFFF
            link_type = ETHERNET_LINK if protocol == _HEADER_ETHERNET else RAW_LINK
            last = at + min(length, 16 + number_at(data, at + 12, 4))
            is_known = protocol in (_HEADER_ETHERNET, _HEADER_IPV4, _HEADER_IPV6)
            if is_known and read_frame(data, link_type, at + 16, last, frame_bytes, packet, record):
                return _READ
        elif (kind == _IPV4_FIELDS and length >= 32) or (kind == _IPV6_FIELDS and length >= 56):
            _read_fields(data, at, 4 if kind == _IPV4_FIELDS else 16, record)
            outcome = _READ
        at += (length + 3) & ~3
    return outcome


@routine
def read_samples(data: Array, datagrams: Array, packet: Array, records: Array) -> tuple[int, int, int]:
    """Return the numbers of records written, of samples that held no IP packet, and of malformed datagrams."""
    count = not_ip = malformed = 0
    for number in range(len(datagrams)):
        datagram = datagrams[number]
        at = datagram.at
        for _ in range(datagram["count"]):
            if at + 8 > datagram.end or at + 8 + number_at(data, at + 4, 4) > datagram.end:
                malformed += 1
                break
            kind, end, record = number_at(data, at, 4), at + 8 + number_at(data, at + 4, 4), records[count]
            if kind in (_FLOW_SAMPLE, _EXPANDED_FLOW_SAMPLE):
                outcome = _read_sample(data, at + 8, end, kind == _EXPANDED_FLOW_SAMPLE, packet[0], record)
                if outcome == _MALFORMED:
                    malformed += 1
                    break
                record.start_us, record.duration_us, record.exporter = datagram.time_us, 0, datagram.exporter
                record.totals, record.counts_payload = 0, False
                count, not_ip = count + (outcome == _READ), not_ip + (outcome == _NOT_IP)
            at = end
    return count, not_ip, malformed
