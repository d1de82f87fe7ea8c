"""Telling flow export by its content, since its ports vary."""

import struct

import numpy as np

from threatsift._util.arrays import Array
from threatsift.traffic.packets.schema import UDP

# sFlow's version is also 5, but is written in four bytes.
NETFLOW_5, NETFLOW_9, IPFIX, SFLOW = 5, 9, 10, 500
_START = struct.Struct(">HHI")


def read_version(data: bytes, at: int, end: int) -> int:
    """Return the version of a datagram whose header is whole and fits its length, or else 0."""
    size = end - at
    if size < 16:
        return 0
    version, count, following = _START.unpack_from(data, at)
    if version == NETFLOW_5:
        return version if count and size >= 24 + 48 * count else 0
    if version == NETFLOW_9:
        return version if size >= 20 else 0
    if version == IPFIX:
        return version if 16 <= count <= size else 0
    # The agent's address is of IPv4 or IPv6.
    return SFLOW if (version, count) == (0, 5) and following in (1, 2) and size >= 16 + 12 * following else 0


def _is_surely_export(data: bytes) -> bool:
    """Say whether a datagram's lengths add up exactly, as those of other traffic do not by chance."""
    version, end = read_version(data, 0, len(data)), len(data)
    if version in (0, SFLOW):
        return bool(version)
    if version == NETFLOW_5:
        return end == 24 + 48 * int.from_bytes(data[2:4])
    at = first = 20 if version == NETFLOW_9 else 16
    while at + 4 <= end and (length := int.from_bytes(data[at + 2 : at + 4])) >= 4:
        at += length
    return first < at == end


def starts_like_export(data: Array, starts: Array, lengths: Array) -> Array:
    """Tell for many payloads at once whether each begins with one of the versions."""
    first, second, third, fourth = (data.take(starts + offset, mode="clip") for offset in range(4))
    is_sflow = (second == 0) & (third == 0) & (fourth == 5)
    matches: Array = (lengths >= 16) & (first == 0) & (np.isin(second, (NETFLOW_5, NETFLOW_9, IPFIX)) | is_sflow)
    return matches


def holds_export(data: Array, packets: Array, captured: Array) -> bool:
    """Say whether a few hundred of the packets, evenly spread, include flow export."""
    stride = len(packets) // 256 + 1
    starts, lengths = packets["payload_at"][::stride], captured[::stride]
    likely = np.flatnonzero((packets["protocol"][::stride] == UDP) & starts_like_export(data, starts, lengths))
    return any(_is_surely_export(data[starts[each] :][: lengths[each]].tobytes()) for each in likely[:8])
