"""Finding the frames in a chunk of pcap or pcapng bytes."""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, parser
from threatsift.traffic.packets.schema import LATEST_TIME_US

FRAME = np.dtype(
    [("time_us", "i8"), ("at", "u4"), ("captured_bytes", "u4"), ("wire_bytes", "u4"), ("link_type", "u4")],
    align=True,
)
INTERFACE = np.dtype([("ticks_per_s", "u8"), ("offset_s", "i8"), ("link_type", "u4"), ("snap_bytes", "u4")], align=True)

MAX_RECORD_BYTES = 16 << 20
# In place of a frame's time: one that cannot be, and none at all.
IMPOSSIBLE_TIME, NO_TIME = -1, -2

# Why a walk stopped.
NEEDS_BYTES, FRAMES_FULL, BAD_LENGTH, BAD_INTERFACE, DESCRIPTION_BLOCK = range(5)

SECTION_BLOCK, INTERFACE_BLOCK = 0x0A0D0D0A, 1
_OLD_PACKET_BLOCK, _SIMPLE_PACKET_BLOCK, _PACKET_BLOCK = 2, 3, 6
_LATEST_TIME_S = LATEST_TIME_US // 1_000_000


@parser
def _u16(data: Array, at: int, big_endian: bool) -> Any:
    # An unsigned index spares the test for one that counts from the end.
    first, second = int64(data[np.uint64(at)]), int64(data[np.uint64(at + 1)])
    return first << 8 | second if big_endian else second << 8 | first


@parser
def _u32(data: Array, at: int, big_endian: bool) -> Any:
    first, second = _u16(data, at, big_endian), _u16(data, at + 2, big_endian)
    return first << 16 | second if big_endian else second << 16 | first


@parser
def walk_pcap(
    data: Array, at: int, big_endian: bool, nanoseconds: bool, link_type: int, frames: Array
) -> tuple[int, int, int]:
    """Fill `frames` from the records at `at`. Returns the next offset, the frame count and why it stopped."""
    for count in range(len(frames)):
        if at + 16 > len(data):
            return at, count, NEEDS_BYTES
        captured = _u32(data, at + 8, big_endian)
        wire = _u32(data, at + 12, big_endian)
        if captured > MAX_RECORD_BYTES or (captured == 0 and wire == 0):
            return at, count, BAD_LENGTH
        if at + 16 + captured > len(data):
            return at, count, NEEDS_BYTES
        fraction = _u32(data, at + 4, big_endian)
        frame = frames[count]
        frame.time_us = _u32(data, at, big_endian) * 1_000_000 + (fraction // 1000 if nanoseconds else fraction)
        frame.at, frame.captured_bytes, frame.wire_bytes, frame.link_type = at + 16, captured, wire, link_type
        at += 16 + captured
    return at, len(frames), FRAMES_FULL


@parser
def _convert_time(ticks: Any, interface: Any) -> Any:
    whole = ticks // interface.ticks_per_s
    if whole > _LATEST_TIME_S or not -_LATEST_TIME_S < interface.offset_s < _LATEST_TIME_S:
        return IMPOSSIBLE_TIME
    rest = ticks - whole * interface.ticks_per_s
    time_us = (int64(whole) + interface.offset_s) * 1_000_000 + int64(rest * 1e6 / interface.ticks_per_s)
    return time_us if 0 <= time_us < LATEST_TIME_US else IMPOSSIBLE_TIME


@parser
def walk_pcapng(data: Array, at: int, big_endian: bool, interfaces: Array, frames: Array) -> tuple[int, int, int]:
    """Fill `frames` as `walk_pcap` does.

    It stops at section and interface blocks, which change how the rest is read.
    """
    count = 0
    while count < len(frames):
        if at + 12 > len(data):
            return at, count, NEEDS_BYTES
        block = _u32(data, at, big_endian)
        # A section header is the one block that states its own byte order.
        order = data[at + 8] == 0x1A if block == SECTION_BLOCK else big_endian
        length = _u32(data, at + 4, order)
        if length < 12 or length % 4 or length > MAX_RECORD_BYTES:
            return at, count, BAD_LENGTH
        if at + length > len(data):
            return at, count, NEEDS_BYTES
        if _u32(data, at + length - 4, order) != length:
            return at, count, BAD_LENGTH
        if block in (SECTION_BLOCK, INTERFACE_BLOCK):
            return at, count, DESCRIPTION_BLOCK
        frame = frames[count]
        if block in (_PACKET_BLOCK, _OLD_PACKET_BLOCK):
            if length < 32 or _u32(data, at + 20, order) > length - 32:
                return at, count, BAD_LENGTH
            number = _u32(data, at + 8, order) if block == _PACKET_BLOCK else _u16(data, at + 8, order)
            if number >= len(interfaces):
                return at, count, BAD_INTERFACE
            ticks = np.uint64(_u32(data, at + 12, order)) << np.uint64(32) | np.uint64(_u32(data, at + 16, order))
            frame.time_us = _convert_time(ticks, interfaces[number])
            frame.at, frame.link_type = at + 28, interfaces[number].link_type
            frame.captured_bytes, frame.wire_bytes = _u32(data, at + 20, order), _u32(data, at + 24, order)
            count += 1
        elif block == _SIMPLE_PACKET_BLOCK:
            if length < 16:
                return at, count, BAD_LENGTH
            if len(interfaces) == 0:
                return at, count, BAD_INTERFACE
            wire = _u32(data, at + 8, order)
            snap = int64(interfaces[0].snap_bytes)
            frame.time_us, frame.at, frame.link_type = NO_TIME, at + 12, interfaces[0].link_type
            frame.captured_bytes, frame.wire_bytes = min(wire, length - 16, snap if snap else wire), wire
            count += 1
        at += length
    return at, count, FRAMES_FULL
