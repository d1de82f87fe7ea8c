"""`watch --listen`: flow export from a UDP socket."""

import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

import numpy as np
from numba import types

from threatsift._util.arrays import Array
from threatsift._util.kernels import kernel
from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.flow_export.batches import FORMAT, ExportFlows
from threatsift.inputs.interface import Reader
from threatsift.inputs.sources import Source
from threatsift.records.batches import Batch
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings
from threatsift.traffic.flow_export.layouts import DATAGRAM, number_at
from threatsift.traffic.packets.schema import IPV4_PREFIX

# What may wait while the detectors are busy, or are compiled on a first run.
MAX_WAITING_BYTES = 256 << 20
_SOCKET_BYTES, _BUFFER_BYTES, _BATCH_BYTES, _LONGEST_DATAGRAM = 32 << 20, 1 << 20, 8 << 20, 65_535
# Each batch has a fixed cost in the detectors, so datagrams are gathered for this long, and twice as long under load.
_GATHER_S, _LOAD_BYTES = 0.25, 1 << 20
_BUSY = "dropped while busy"
_PATIENCE_S = 0.1
# Waking costs more than receiving, so the receiver naps for as long as the socket's buffer lasts at this rate.
_FULL_BYTES_PER_S, _SHORTEST_NAP_S, _LONGEST_NAP_S = 400_000_000, 0.002, 0.01

_recvfrom = types.ExternalFunction(
    "recvfrom", types.intp(types.intc, types.uintp, types.uintp, types.intc, types.uintp, types.uintp)
)


def compile_receiver() -> None:
    """Compile the kernel that receives datagrams, by a call that names no socket."""
    _drain(-1, False, *_make_buffers())


def _make_buffers() -> tuple[Array, Array, Array, Array]:
    """Return room for the datagrams' bytes, for their records, and for one sender's address and its length."""
    return np.empty(_BUFFER_BYTES, np.uint8), np.empty(4096, DATAGRAM), np.zeros(128, np.uint8), np.zeros(1, np.uint32)


class Collector(Reader):
    """The reader of the datagrams that exporters send to one address."""

    format, kinds = FORMAT, ("flows",)

    def __init__(self, host: str, port: int, say: Callable[[str], None]) -> None:
        self._address, self._say = (host, port), say
        self.name = _spell_address(host, port)
        self._stopped = threading.Event()
        self._arrivals: SimpleQueue[tuple[bytes, Array] | BaseException | None] = SimpleQueue()
        # Each is written by one thread.
        self._queued_bytes = self._taken_bytes = self._dropped = 0

    @contextmanager
    def open(self, source: Source, settings: Settings, counts: ReadCounts) -> Iterator[Reader]:
        self._counts, self._flows = counts, ExportFlows(counts, settings.exporter, is_live=True)
        with _bind(*self._address) as listener:
            receiver = threading.Thread(target=self._receive, args=(listener,), daemon=True)
            receiver.start()
            try:
                yield self
            finally:
                self.stop()
                receiver.join()

    def stop(self) -> None:
        """Stop listening. What has arrived is still read."""
        self._stopped.set()

    def read(self, needs: Needs) -> Iterator[Batch]:
        told = set[str]()
        for pieces in self._gather():
            offset = 0
            for data, datagrams in pieces:
                datagrams["at"] += offset
                datagrams["end"] += offset
                offset += len(data)
            batch = self._flows.update(
                b"".join(data for data, _ in pieces), np.concatenate([datagrams for _, datagrams in pieces])
            )
            self._count_dropped()
            for reason in self._counts.skipped.keys() - told:
                told.add(reason)
                self._say(f"some flow export is being skipped: {reason}")
            if batch:
                yield batch
        self._count_dropped()
        self._flows.finish()

    def _count_dropped(self) -> None:
        dropped = self._dropped - self._counts.skipped[_BUSY]
        self._flows.skip(_BUSY, dropped, "datagrams came faster than they could be judged")

    def _gather(self) -> Iterator[list[tuple[bytes, Array]]]:
        arrival = self._arrivals.get()
        while isinstance(arrival, tuple):
            pieces, size = [arrival], _count_bytes(*arrival)
            if self._queued_bytes - self._taken_bytes < _BATCH_BYTES:
                self._stopped.wait(_GATHER_S)
            if _LOAD_BYTES <= self._queued_bytes - self._taken_bytes < _BATCH_BYTES // 2:
                self._stopped.wait(_GATHER_S)
            with suppress(Empty):
                while size < _BATCH_BYTES:
                    arrival = self._arrivals.get_nowait()
                    if not isinstance(arrival, tuple):
                        break
                    pieces.append(arrival)
                    size += _count_bytes(*arrival)
            self._taken_bytes += size
            yield pieces
            if isinstance(arrival, tuple):
                arrival = self._arrivals.get()
        if arrival:
            raise arrival

    def _receive(self, listener: socket.socket) -> None:
        try:
            for data, datagrams in self._read_socket(listener):
                if self._queued_bytes - self._taken_bytes > MAX_WAITING_BYTES:
                    self._dropped += len(datagrams)
                else:
                    self._queued_bytes += _count_bytes(data, datagrams)
                    self._arrivals.put((data, datagrams))
        except BaseException as error:
            self._arrivals.put(error)
        self._arrivals.put(None)

    def _read_socket(self, listener: socket.socket) -> Iterator[tuple[bytes, Array]]:
        buffer, datagrams, sender, sender_bytes = _make_buffers()
        is_ipv6 = listener.family == socket.AF_INET6
        nap_s = listener.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) / _FULL_BYTES_PER_S
        nap_s = min(max(nap_s, _SHORTEST_NAP_S), _LONGEST_NAP_S)
        compile_receiver()  # before anyone is told to send
        self._say(f"listening for flow export on {_spell_address(*listener.getsockname()[:2])}")
        deadline = None
        while deadline is None or time.monotonic() < deadline:
            if deadline is None and self._stopped.is_set():
                deadline = time.monotonic() + _PATIENCE_S
            is_ready = select.select([listener], [], [], _PATIENCE_S)[0]
            count = _drain(listener.fileno(), is_ipv6, buffer, datagrams, sender, sender_bytes) if is_ready else 0
            if count:
                datagrams["time_us"][:count] = time.time_ns() // 1000
                size = datagrams["end"][count - 1]
                yield buffer[:size].tobytes(), datagrams[:count].copy()
                if count < len(datagrams) // 4 and size < _BUFFER_BYTES // 2:
                    time.sleep(nap_s)


def _spell_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _count_bytes(data: bytes, datagrams: Array) -> int:
    return len(data) + datagrams.nbytes + 256


def _bind(host: str, port: int) -> socket.socket:
    listener = None
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
        listener = socket.socket(family, kind)
        with suppress(OSError):  # Linux grants what it can, and others refuse what they cannot
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BYTES)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        if listener:
            listener.close()
        raise InputError(f"cannot be listened on: {getattr(error, 'strerror', None) or error}") from None
    listener.setblocking(False)
    return listener


@kernel
def _drain(descriptor: int, is_ipv6: bool, buffer: Array, datagrams: Array, sender: Array, sender_bytes: Array) -> int:
    """Take what waits in the socket. Python would queue for its lock after each datagram, and so lose most of them."""
    at = count = 0
    while count < len(datagrams) and at + _LONGEST_DATAGRAM <= len(buffer):
        sender_bytes[0] = len(sender)
        target = buffer[at:].ctypes.data
        size = _recvfrom(descriptor, target, _LONGEST_DATAGRAM, 0, sender.ctypes.data, sender_bytes.ctypes.data)
        if size < 0:
            break
        datagram = datagrams[count]
        datagram.high = number_at(sender, 8, 8) if is_ipv6 else 0
        datagram.low = number_at(sender, 16, 8) if is_ipv6 else IPV4_PREFIX | number_at(sender, 4, 4)
        datagram.port = number_at(sender, 2, 2)
        datagram.at, datagram.end = at, at + size
        at, count = at + size, count + 1
    return count
