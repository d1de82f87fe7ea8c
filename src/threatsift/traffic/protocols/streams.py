"""The bounded tables in which messages are put together from TCP segments. A stream is one direction."""

import mmap
from typing import Any, NamedTuple

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import draw_seed, fingerprint, hash_endpoint, int64, kernel, mix, step
from threatsift.traffic.protocols.messages import MAX_MESSAGE_BYTES, MESSAGE

MAX_OPEN_MESSAGES = 4096
# A key has this many slots to choose from.
WAYS = 8
_MEMO_SLOTS, _EARLY_SEGMENTS = 1 << 16, 256
_FOUND_MESSAGES, _FOUND_BYTES = 1 << 16, 12 << 20

_MEMO = np.dtype([("key", "u8"), ("last_us", "i8"), ("sequence", "u4"), ("is_client", "?")], align=True)
_EARLY = np.dtype([("key", "u8"), ("time_us", "i8"), ("sequence", "i8"), ("captured", "i8"), ("length", "i8")])
_TOTALS = np.dtype([("seed", "u8"), *((name, "i8") for name in ("found", "found_bytes", "early", "cut_short"))])


class Streams(NamedTuple):
    """All the arrays that the kernels of reassembly work on."""

    # The messages that wait for more, and their bytes. One more slot, the last, holds the segment at hand.
    open: Array
    open_bytes: Array
    # The sequence number that each stream should go on with, and whether it sent a TLS client's hello.
    expected: Array
    # Where messages began, so that a retransmission gives no second one.
    begun: Array
    # A ring of the latest segments that came before their turn.
    early: Array
    early_bytes: Array
    # The messages that are ready to be read.
    found: Array
    found_bytes: Array
    # Room to join TLS records in.
    joined: Array
    totals: Array


def create_streams(max_open: int) -> Streams:
    """Make empty tables with room for this many unfinished messages."""
    totals = np.zeros(1, _TOTALS)
    totals["seed"] = draw_seed()
    return Streams(
        open=np.zeros(max_open + 1, MESSAGE),
        open_bytes=_map_buffers(max_open + 1),
        expected=np.zeros(_MEMO_SLOTS, _MEMO),
        begun=np.zeros(_MEMO_SLOTS, _MEMO),
        early=np.zeros(_EARLY_SEGMENTS, _EARLY),
        early_bytes=_map_buffers(_EARLY_SEGMENTS),
        found=np.empty(_FOUND_MESSAGES, MESSAGE),
        found_bytes=np.empty(_FOUND_BYTES, np.uint8),
        joined=np.empty(MAX_MESSAGE_BYTES, np.uint8),
        totals=totals,
    )


def _map_buffers(messages: int) -> Array:
    """Map a buffer for each message. NumPy would ask for huge pages, which a few messages would all touch."""
    return np.frombuffer(mmap.mmap(-1, messages * MAX_MESSAGE_BYTES), np.uint8).reshape(messages, -1)


@step
def hash_stream(seed: Any, packet: Any) -> Any:
    """Return the key of the direction in which a packet travels."""
    source = hash_endpoint(seed, packet.src_high, packet.src_low, packet.src_port)
    return fingerprint(mix(mix(source, packet.dst_high), packet.dst_low), packet.dst_port)


@step
def measure_distance(sequence: int, origin: int) -> Any:
    """Return how far a sequence number lies after another. The numbers wrap around at 32 bits."""
    return (int64(sequence) - int64(origin) + (1 << 31) & 0xFFFFFFFF) - (1 << 31)


@kernel
def choose_slot(table: Array, key: Any) -> int:
    """Return the key's own slot, or else a free one, or else the one that has been quiet for longest."""
    first = best = int64((key >> np.uint64(8)) % np.uint64(len(table) // WAYS)) * WAYS
    for slot in range(first, first + WAYS):
        if table[slot].key == key:
            return slot
        if table[best].key and (not table[slot].key or table[slot].last_us < table[best].last_us):
            best = slot
    return int(best)


@kernel
def copy(source: Array, target: Array) -> int:
    """Copy as many bytes as fit, front to back, and return their number."""
    count = min(len(source), len(target))
    for at in range(count):
        target[at] = source[at]
    return count
