"""Programs and archives that are fetched over HTTP, known by their first bytes. A body is hashed, and never kept."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, routine
from threatsift.tables.records import select
from threatsift.traffic.events import DOWNLOAD_TYPES
from threatsift.traffic.packets.schema import FIN, TCP
from threatsift.traffic.protocols.messages import INCOMPLETE, REQUEST, RESPONSE
from threatsift.traffic.protocols.rows import Connection, EventKind, EventRows, measure_distance
from threatsift.traffic.protocols.scanning import be16, find_line_end
from threatsift.traffic.protocols.streams import Streams, copy, hash_stream
from threatsift.traffic.protocols.web import http_heads

_IS_START = np.isin(np.arange(1 << 16), [int.from_bytes(start[:2]) for start in DOWNLOAD_TYPES])
_LONGEST_START = max(map(len, DOWNLOAD_TYPES))
# The latest request of each connection is kept in a slot that its hash picks.
_REQUEST = np.dtype([("key", "u8"), ("length", "i8")])
_REQUEST_SLOTS, _REQUEST_BYTES = 4096, 1024
_MOST_DOWNLOADS, _MOST_EARLY_BYTES, _LONGEST_PAUSE_US = 1024, 64 << 20, 120_000_000
_FIELDS = ["time_us", *Connection._fields, "sequence", "payload_bytes", "payload_at", "flags"]
_CHUNK_SIZE = re.compile(rb"(?:\r?\n)?([0-9a-fA-F]{1,12})[^\n]*\n")
_LONGEST_SIZE_LINE = 1024


class _Body:
    """Hashes a body as its bytes come in order, whether its length is stated, given chunk by chunk, or open."""

    def __init__(self, length: int | None, is_chunked: bool) -> None:
        self.digest, self.start, self.size, self.is_whole = hashlib.sha256(), b"", 0, False
        self.is_open_ended = length is None and not is_chunked
        self._is_chunked, self._size_line = is_chunked, b""
        # The bytes that are still to come of the body, or of its current chunk.
        self._left = 0 if is_chunked else 1 << 62 if length is None else length

    def add(self, data: bytes) -> None:
        while data and not self.is_whole:
            if self._left:
                part, data = data[: self._left], data[self._left :]
                self.digest.update(part)
                self.start += part[: _LONGEST_START - len(self.start)]
                self.size, self._left = self.size + len(part), self._left - len(part)
                self.is_whole = not (self._left or self._is_chunked)
                continue
            line = _CHUNK_SIZE.match(self._size_line + data)
            if line:
                data, self._size_line = data[line.end() - len(self._size_line) :], b""
                self._left = int(line[1], 16)
                self.is_whole = not self._left
            else:
                data, self._size_line = b"", (self._size_line + data)[:_LONGEST_SIZE_LINE]


class _Download:
    """Puts the segments of one response in order."""

    def __init__(self, message: Any, response: bytes, request: bytes) -> None:
        self.first_us = self.last_us = int(message["time_us"])
        head = re.split(rb"(?<=\n)\r?\n", response, maxsplit=1)
        length = _find_header(head[0], b"content-length")
        self.stated_bytes = int(length) if length and re.fullmatch("[0-9]{1,15}", length) else None
        self.body = _Body(self.stated_bytes, _find_header(head[0], b"transfer-encoding") is not None)
        self.body.add(head[-1])
        name = re.search(r'filename="?([^";]+)', _find_header(head[0], b"content-disposition") or "")
        self.name, self.url = name and name[1], _find_url(request)
        self._wanted = int(message["sequence"]) + len(response)
        self._early: dict[int, bytes] = {}
        self.early_bytes = 0
        self._end: int | None = None

    def add(self, sequence: int, payload: bytes, fin_after: int | None) -> None:
        """Take a segment. `fin_after` is its length if it closes the connection."""
        sequence = self._wanted + measure_distance(sequence, self._wanted)
        if fin_after is not None:
            self._end = sequence + fin_after
        if sequence > self._wanted:
            self.early_bytes += len(payload) - len(self._early.get(sequence, b""))
            self._early[sequence] = payload
            return
        self._append(payload[self._wanted - sequence :])
        while self._wanted in self._early:
            payload = self._early.pop(self._wanted)
            self.early_bytes -= len(payload)
            self._append(payload)
        self.body.is_whole |= self.body.is_open_ended and self._wanted == self._end

    def _append(self, data: bytes) -> None:
        self.body.add(data)
        self._wanted += len(data)


class DownloadFinder:
    """Follows the responses that begin like a program or an archive. One with a gap is reported without its hash."""

    def __init__(self) -> None:
        self._requests = np.zeros(_REQUEST_SLOTS, _REQUEST)
        self._request_bytes = np.zeros((_REQUEST_SLOTS, _REQUEST_BYTES), np.uint8)
        self._running: dict[Connection, list[_Download]] = {}
        self._rows = EventRows(["downloads"])

    def look_through(self, streams: Streams, first: int) -> None:
        """Begin to follow the downloads among the messages that have just been gathered, from the `first` on."""
        messages = streams.found[first : streams.totals["found"][0]]
        seed, data = streams.totals["seed"][0], streams.found_bytes
        while True:
            number, slot = _find_download(messages, data, seed, _IS_START, self._requests, self._request_bytes)
            if number == len(messages):
                return
            message, messages = messages[number], messages[number + 1 :]
            request = self._request_bytes[slot, : self._requests[slot]["length"]].tobytes() if slot >= 0 else b""
            download = _Download(message, data[message["at"] : message["at"] + message["length"]].tobytes(), request)
            connection = Connection(*(int(message[name]) for name in Connection._fields))
            self._running.setdefault(connection, []).append(download)

    def update(self, data: Array, packets: Array, captured: Array) -> Iterator[tuple[EventKind, pl.DataFrame]]:
        """Hash what these packets add to the downloads, and yield those that have ended."""
        if not self._running:
            return
        ports = packets["dst_port"].astype(np.uint32) << 16 | packets["src_port"]
        is_near = np.isin(ports, [each.src_port << 16 | each.dst_port for each in self._running])
        chosen = np.flatnonzero(is_near & (packets["protocol"] == TCP))
        rows, content = select(packets, chosen)[_FIELDS].tolist(), data.data
        for (time_us, *ends, sequence, length, at, flags), held in zip(rows, captured[chosen].tolist(), strict=True):
            # Of several downloads on one connection, the earliest that is not whole gets its segments first.
            downloads = self._running.get(Connection(*ends).reverse(), ())
            for download in downloads if held or flags & FIN else ():
                if not download.body.is_whole:
                    download.last_us = time_us
                    download.add(sequence, bytes(content[at : at + held]), length if flags & FIN else None)
        self._report_ended(int(packets[-1]["time_us"]))
        yield from self._rows.flush()

    def finish(self) -> Iterator[tuple[EventKind, pl.DataFrame]]:
        self._report_ended(None)
        return self._rows.flush()

    def _report_ended(self, now_us: int | None) -> None:
        """Report the downloads that are whole, have stalled, or find no room. Without a time, report all."""
        running, self._running, count, early_bytes = self._running, {}, 0, 0
        for connection, downloads in running.items():
            for download in downloads:
                is_stalled = now_us is None or abs(now_us - download.last_us) > _LONGEST_PAUSE_US
                has_room = count < _MOST_DOWNLOADS and early_bytes + download.early_bytes <= _MOST_EARLY_BYTES
                if download.body.is_whole or is_stalled or not has_room or download is not downloads[-1]:
                    self._report(connection, download)
                else:
                    self._running[connection] = [download]
                    count, early_bytes = count + 1, early_bytes + download.early_bytes

    def _report(self, connection: Connection, download: _Download) -> None:
        body = download.body
        media_type = next((name for start, name in DOWNLOAD_TYPES.items() if body.start.startswith(start)), None)
        if media_type:
            self._rows.time_us = download.first_us
            size = body.size if body.is_whole else download.stated_bytes
            sha256 = body.digest.hexdigest() if body.is_whole else None
            fields = {"url": download.url, "name": download.name, "media_type": media_type}
            self._rows.add("downloads", connection, **fields, size_bytes=size, sha256=sha256)


def _find_header(head: bytes, name: bytes) -> str | None:
    found = re.search(rb"\n%b:([^\n]*)\n" % name, head, re.IGNORECASE)
    return found[1].strip().decode(errors="backslashreplace") if found else None


def _find_url(request: bytes) -> str | None:
    line = re.match(rb"\S+ (\S+)", request)
    if not line:
        return None
    target, host = line[1].decode(errors="backslashreplace"), _find_header(request, b"host")
    return f"http://{host}{target}" if host and target.startswith("/") else target


@routine
def _find_download(
    messages: Array, data: Array, seed: Any, is_start: Array, requests: Array, request_bytes: Array
) -> tuple[int, int]:
    """Keep the requests up to the first response that may be a download, and return its position and its request's."""
    for number in range(len(messages)):
        message = messages[number]
        if message.kind not in (REQUEST, RESPONSE):
            continue
        content, key = data[message.at : message.at + message.length], hash_stream(seed, message)
        slot = int64((key >> np.uint64(8)) % np.uint64(len(requests)))
        if message.kind == REQUEST:
            requests[slot].key, requests[slot].length = key, copy(content, request_bytes[slot])
            continue
        at = http_heads.measure_head(content)
        if at == INCOMPLETE or http_heads.read_status(content) != 200:
            continue
        if http_heads.find_header(content[:at], http_heads.TRANSFER_ENCODING)[1]:
            at = find_line_end(content, at) + 1
        if at + 2 <= len(content) and is_start[be16(content, at)]:
            return number, slot if requests[slot].key == key else -1
    return len(messages), -1
