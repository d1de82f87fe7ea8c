"""Summing packets by their connection to a web server, in a table of bounded size."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import draw_seed, hash_endpoint, int64, kernel, mix
from threatsift._util.prefetching import AHEAD, prefetch
from threatsift.tables.records import to_frame
from threatsift.traffic.packets.schema import FIN, RST, SYN, TCP

TLS_PORTS = (443, 4443, 8443, 9443)
IS_WEB = np.isin(np.arange(1 << 16), (80, 81, 3000, 5000, 8000, 8008, 8080, 8081, 8088, 8888, *TLS_PORTS))
_BEAT_US = 2_000_000
_ROWS = 1 << 17
_CONNECTION = np.dtype(
    [
        *((name, "u8") for name in ("src_high", "src_low", "dst_high", "dst_low")),
        # A bit for each two seconds in which that side sent data. They wrap around.
        *((name, "u8") for name in ("client_beats", "server_beats")),
        # Of the client's first and last data, the server's first, any packet, and the client's last bare ACK.
        *((name, "i8") for name in ("first_us", "last_us", "answer_us", "seen_us", "ack_us")),
        *((name, "i8") for name in ("sent", "received")),
        *((name, "u4") for name in ("first_sequence", "last_sequence", "least_sent")),
        ("source", "u4"),  # of its first packet
        *((name, "u2") for name in ("src_port", "dst_port")),
        ("server_was_seen", "u1"),
    ],
    align=True,
)
# A packet's position, and where to start looking for its connection.
_TURN = np.dtype([("number", "u4"), ("slot", "u4")])


class WebConnections:
    """Holds a row for each connection to a web port, with what each side sent and when. `src` is the client."""

    def __init__(self) -> None:
        self._rows, self._index = np.zeros(_ROWS, _CONNECTION), np.zeros(2 * _ROWS, np.int32)
        self._seed = draw_seed()
        self.used = 0

    def add(self, packets: Array) -> Iterator[pl.DataFrame]:
        """Add the packets to their connections, and yield all the rows whenever the table is full."""
        turns = np.empty((2, len(packets)), _TURN)
        counts = _find_web_packets(packets, IS_WEB, self._seed, *turns)
        # Order does not matter, and the processor would guess wrong at each packet if the directions were mixed.
        for is_up, left in ((True, turns[0, : counts[0]]), (False, turns[1, : counts[1]])):
            while len(left):
                taken, self.used = _add_packets(packets, left, is_up, self._rows, self.used, self._index)
                left = left[taken:]
                if len(left):
                    yield self.take_rows()

    def take_rows(self) -> pl.DataFrame:
        """Return the rows, and empty the table."""
        rows = to_frame(self._rows[: self.used])
        self._rows[: self.used], self._index[:], self.used = 0, 0, 0
        return rows.with_columns(
            pl.when(pl.col("sent") > 0).then(
                pl.col("first_us", "last_us", "first_sequence", "last_sequence", "least_sent")
            ),
            pl.when(pl.col("received") > 0).then(pl.col("answer_us")),
        )


@kernel
def _find_web_packets(packets: Array, is_web: Array, seed: Any, up: Array, down: Array) -> tuple[int, int]:
    """List the packets to web servers in `up`, and those from them in `down`.

    This is a pass of its own, so that `_add_packets` knows which entries of its table it will need next.
    """
    ups = downs = 0
    for number in range(len(packets)):
        packet = packets[number]
        if packet.protocol != TCP or packet.flags & (SYN | RST):
            continue
        source = hash_endpoint(seed, packet.src_high, packet.src_low, packet.src_port)
        destination = hash_endpoint(seed, packet.dst_high, packet.dst_low, packet.dst_port)
        # Written to both lists, and kept by the one whose count goes up.
        up[ups].number = down[downs].number = number
        up[ups].slot = down[downs].slot = mix(source + destination, 0) % np.uint64(2 * _ROWS)
        is_up = is_web[packet.dst_port] & ((not is_web[packet.src_port]) | (packet.dst_port < packet.src_port))
        is_bare_fin = (packet.payload_bytes == 0) & (packet.flags & FIN != 0)
        ups += is_up & (not is_bare_fin)
        downs += (not is_up) & is_web[packet.src_port]
    return ups, downs


@kernel
def _add_packets(packets: Array, turns: Array, is_up: bool, rows: Array, used: int, index: Array) -> tuple[int, int]:
    for turn in range(len(turns)):
        if turn + 2 * AHEAD < len(turns):  # first the slot, and once that has come, its row
            prefetch(index, turns[turn + 2 * AHEAD].slot)
            prefetch(rows, index[turns[turn + AHEAD].slot] - 1)
            prefetch(packets, turns[turn + AHEAD].number)
        packet, at = packets[turns[turn].number], int64(turns[turn].slot)
        size, time_us = packet.payload_bytes, packet.time_us
        source = packet.src_high, packet.src_low, packet.src_port
        destination = packet.dst_high, packet.dst_low, packet.dst_port
        client, server = (source, destination) if is_up else (destination, source)
        while index[at]:
            row = rows[index[at] - 1]
            has_client = (row.src_high, row.src_low, row.src_port) == client
            if has_client and (row.dst_high, row.dst_low, row.dst_port) == server:
                break
            at = (at + 1) & (len(index) - 1)
        if not index[at]:
            if used == len(rows):
                return turn, used
            row, used = rows[used], used + 1
            row.src_high, row.src_low, row.src_port = client
            row.dst_high, row.dst_low, row.dst_port = server
            row.source, index[at] = packet.source, used
        row = rows[index[at] - 1]
        row.seen_us = max(row.seen_us, time_us)
        beat = np.uint64(1) << np.uint64(time_us // _BEAT_US & 63)
        if is_up and not size:
            row.ack_us = max(row.ack_us, time_us)
        elif is_up:
            row.least_sent = min(row.least_sent, size) if row.sent else size
            row.first_us = min(row.first_us, time_us) if row.sent else time_us
            row.first_sequence = min(row.first_sequence, packet.sequence) if row.sent else packet.sequence
            row.last_us, row.last_sequence = max(row.last_us, time_us), max(row.last_sequence, packet.sequence)
            row.client_beats |= beat
            row.sent += size
        else:
            row.server_was_seen = 1
            if size:
                row.answer_us = min(row.answer_us, time_us) if row.received else time_us
                row.server_beats |= beat
                row.received += size
    return len(turns), used
