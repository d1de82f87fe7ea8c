"""Summing packets by their connection to a web server, in one pass."""

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import endpoint_hash, kernel, random_seed
from threatsift.traffic.packets import FIN, RST, SYN, TCP
from threatsift.traffic.records import to_frame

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
        *((name, "u2") for name in ("src_port", "dst_port")),
        ("server_was_seen", "u1"),
    ],
    align=True,
)


class Booking:
    def __init__(self) -> None:
        self._rows, self._index = np.zeros(_ROWS, _CONNECTION), np.zeros(2 * _ROWS, np.int32)
        self._seed = random_seed()
        self.used = 0

    def add(self, packets: Array) -> int:
        """Returns how many it took, which is fewer than all once it is full."""
        taken, self.used = _book(packets, IS_WEB, self._rows, self.used, self._index, self._seed)
        return taken

    def emptied(self) -> pl.DataFrame:
        rows = to_frame(self._rows[: self.used])
        self._rows[: self.used], self._index[:], self.used = 0, 0, 0
        return rows.with_columns(
            pl.when(pl.col("sent") > 0).then(
                pl.col("first_us", "last_us", "first_sequence", "last_sequence", "least_sent")
            ),
            pl.when(pl.col("received") > 0).then(pl.col("answer_us")),
        )


@kernel
def _book(packets: Array, is_web: Array, rows: Array, used: int, index: Array, seed: np.uint64) -> tuple[int, int]:
    for number in range(len(packets)):
        packet = packets[number]
        if packet.protocol != TCP or packet.flags & (SYN | RST):
            continue
        size, time_us = packet.payload_bytes, packet.time_us
        is_up = is_web[packet.dst_port] and (not is_web[packet.src_port] or packet.dst_port < packet.src_port)
        if is_up and (size or not packet.flags & FIN):
            client = packet.src_high, packet.src_low, packet.src_port
            server = packet.dst_high, packet.dst_low, packet.dst_port
        elif is_web[packet.src_port] and not is_up:
            client = packet.dst_high, packet.dst_low, packet.dst_port
            server = packet.src_high, packet.src_low, packet.src_port
        else:
            continue
        of_client = endpoint_hash(seed, client[0], client[1], client[2])
        mixed = endpoint_hash(of_client, server[0], server[1], server[2])
        at = np.int64(mixed >> np.uint64(40)) & (len(index) - 1)
        while index[at]:
            row = rows[index[at] - 1]
            if (row.src_high, row.src_low, row.src_port) == client and (
                row.dst_high,
                row.dst_low,
                row.dst_port,
            ) == server:
                break
            at = (at + 1) & (len(index) - 1)
        if not index[at]:
            if used == len(rows):
                return number, used
            row, used = rows[used], used + 1
            row.src_high, row.src_low, row.src_port = client
            row.dst_high, row.dst_low, row.dst_port = server
            index[at] = used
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
    return len(packets), used
