"""Reading pcap and pcapng streams as batches of packets."""

import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from threatsift._util.arrays import Array
from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader
from threatsift.inputs.streams import CHUNK_BYTES, Stream
from threatsift.records.batches import Batch, EventBatch, PacketBatch
from threatsift.records.needs import Kind, Needs
from threatsift.traffic.flow_export.recognition import holds_export
from threatsift.traffic.packets import decoding, framing
from threatsift.traffic.packets.schema import PACKET

if TYPE_CHECKING:
    from threatsift.traffic.protocols.decoder import EventDecoder
    from threatsift.traffic.protocols.windows.decoder import WindowsDecoder

MAX_INTERFACES = 65_536
_PROTOCOLS: tuple[Kind, ...] = ("dns", "http", "tls", "downloads")
_WINDOWS_PROTOCOLS: tuple[Kind, ...] = ("smb", "rpc", "kerberos", "ntlm", "leases")
_EXPORT_NOTE = "it holds NetFlow, IPFIX or sFlow datagrams; to read the flows inside them, add --exports"
_BATCH_FRAMES = 1 << 16
_SECTION_START = framing.SECTION_BLOCK.to_bytes(4)
_RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14
# A borrowed time would make up rates and rhythms, so these packets are left unjudged.
_DAMAGE = {decoding.UNTIMED: "times are missing: simple packet blocks carry none, so their packets cannot be judged"}

_FAULTS = {
    framing.BAD_LENGTH: f"an impossible length, or is longer than {framing.MAX_RECORD_BYTES >> 20} MB",
    framing.BAD_INTERFACE: f"an unknown interface, or one past the first {MAX_INTERFACES:,}",
}


class Capture(Reader):
    """A capture in either format, whose magic number the caller has seen."""

    kinds = ("packets", *_PROTOCOLS, *_WINDOWS_PROTOCOLS)

    def __init__(self, stream: Stream, format: str, counts: ReadCounts, is_live: bool = False) -> None:
        self.format, self._is_pcap, self._is_live = format, format == "pcap", is_live
        self._stream = stream
        self._counts = counts
        self._frames = np.empty(_BATCH_FRAMES, framing.FRAME)
        self._fragment_ports = np.zeros(4096, decoding.FRAGMENT_PORTS)
        self._events: EventDecoder | None = None
        self._windows: WindowsDecoder | None = None
        # The notes that give a running count, by their words.
        self._counted_notes: dict[str, str] = {}

    def read(self, needs: Needs) -> Iterator[Batch]:
        try:
            yield from self._read_chunks(needs)
        except InputError:
            yield from self._finish_events()
            raise
        yield from self._finish_events()

    def _read_chunks(self, needs: Needs) -> Iterator[Batch]:
        walker = _PcapWalker(self._stream) if self._is_pcap else _PcapngWalker()
        rest = b""
        while piece := self._stream.read(1 if self._is_live else CHUNK_BYTES):
            data, at, reason = rest + piece, 0, framing.FRAMES_FULL
            chunk = np.frombuffer(data, np.uint8)
            while reason != framing.NEEDS_BYTES:
                at, count, reason = walker.walk(chunk, at, self._frames)
                yield from filter(len, self._decode(chunk, self._frames[:count], needs))
                fault = _FAULTS.get(reason)
                if fault:
                    raise InputError(f"corrupt: the record after packet {self._counts.records:,} has {fault}")
            rest = data[at:]
        if rest:
            raise InputError(f"truncated: it ends inside the record after packet {self._counts.records:,}")

    def _decode(self, chunk: Array, frames: Array, needs: Needs) -> Iterator[Batch]:
        packets, outcomes = np.empty(len(frames), PACKET), np.empty(len(frames), np.uint8)
        captured = np.empty(len(frames), np.uint32)
        count, has_payloads = decoding.decode_frames(chunk, frames, self._fragment_ports, packets, captured, outcomes)
        self._counts.records += len(frames)
        if count < len(frames):
            for outcome, reason in decoding.SKIP_REASONS.items():
                self._counts.skip(reason, int(np.count_nonzero(outcomes == outcome)), _DAMAGE.get(outcome))
            links = frames["link_type"][outcomes == decoding.UNKNOWN_LINK]
            for link_type, skipped in zip(*np.unique(links, return_counts=True), strict=True):
                reason = f"unsupported link type {link_type}"
                self._counts.skip(reason, int(skipped), f"{reason}: its packets were not judged")
        yield from self._make_batches(chunk, frames, packets[:count], captured[:count], has_payloads, needs)

    def _make_batches(
        self, chunk: Array, frames: Array, packets: Array, captured: Array, has_payloads: bool, needs: Needs
    ) -> Iterator[Batch]:
        """Yield the decoded packets and their events. A capture of flow export yields its flows instead."""
        if has_payloads and not self._is_live and holds_export(chunk, packets, captured):
            self._counts.note(_EXPORT_NOTE)
        if has_payloads or (len(packets) and self._events):
            yield from self._read_payloads(chunk, packets, captured, needs)
        if has_payloads:
            yield from self._read_windows_payloads(chunk, frames, packets, captured, needs)
        yield PacketBatch(packets)

    def _read_payloads(self, chunk: Array, packets: Array, captured: Array, needs: Needs) -> Iterator[Batch]:
        # Imported here, so that a capture of headers alone loads none of their kernels.
        from threatsift.traffic.protocols.decoder import EventDecoder
        from threatsift.traffic.protocols.recognition import recognise

        recognise(chunk, packets, captured)
        protocols = needs.kinds.intersection(_PROTOCOLS)
        if protocols:
            self._events = self._events or EventDecoder(protocols, self._is_live)
            yield from (EventBatch(*events) for events in self._events.update(chunk, packets, captured))
            self._note_count("DNS, HTTP or TLS messages too long or too many to read in full", self._events.cut_short)

    def _read_windows_payloads(
        self, chunk: Array, frames: Array, packets: Array, captured: Array, needs: Needs
    ) -> Iterator[Batch]:
        from threatsift.traffic.protocols.windows.decoder import WindowsDecoder

        protocols = needs.kinds.intersection(_WINDOWS_PROTOCOLS)
        if protocols:
            self._windows = self._windows or WindowsDecoder(protocols, self._is_live)
            yield from (EventBatch(*events) for events in self._windows.update(chunk, frames, packets, captured))
            if "smb" in protocols:
                what = "SMB messages that were encrypted, so that only their flows were judged"
                self._note_count(what, self._windows.encrypted_messages)

    def _note_count(self, what: str, count: int) -> None:
        """Put a running count among the notes, in place of its earlier value."""
        if count:
            self._counts.notes.pop(self._counted_notes.get(what, ""), None)
            self._counted_notes[what] = f"{what}: {count:,}"
            self._counts.note(self._counted_notes[what])

    def _finish_events(self) -> Iterator[Batch]:
        for decoder in (self._events, self._windows):
            if decoder:
                yield from (EventBatch(*events) for events in decoder.finish())
        self._events = self._windows = None  # their buffers are large, and the detectors are about to need the room


class _PcapWalker:
    def __init__(self, stream: Stream) -> None:
        header = stream.peek(24)
        if len(header) < 24:
            raise InputError("truncated: it ends inside the pcap header")
        stream.skip(24)
        self._big_endian = header[0] == 0xA1
        magic, link = struct.unpack(">I16xI" if self._big_endian else "<I16xI", header)
        self._nanoseconds = magic == 0xA1B23C4D
        self._link_type = link & 0xFFFF  # the upper bits describe the frame check sequence

    def walk(self, chunk: Array, at: int, frames: Array) -> tuple[int, int, int]:
        return framing.walk_pcap(chunk, at, self._big_endian, self._nanoseconds, self._link_type, frames)


class _PcapngWalker:
    def __init__(self) -> None:
        self._order = "<"
        self._interfaces = np.zeros(MAX_INTERFACES, framing.INTERFACE)
        self._interface_count = 0

    def walk(self, chunk: Array, at: int, frames: Array) -> tuple[int, int, int]:
        filled = 0
        while True:
            interfaces = self._interfaces[: self._interface_count]
            at, count, reason = framing.walk_pcapng(chunk, at, self._order == ">", interfaces, frames[filled:])
            filled += count
            if reason != framing.DESCRIPTION_BLOCK:
                return at, filled, reason
            if self._interface_count == MAX_INTERFACES and bytes(chunk[at : at + 4]) != _SECTION_START:
                return at, filled, framing.BAD_INTERFACE
            length = self._read_description(memoryview(chunk.data)[at:])
            if not length:
                return at, filled, framing.BAD_LENGTH
            at += length

    def _read_description(self, block: memoryview) -> int:
        """Take in a section header or an interface. Returns its length, or 0 if it is malformed."""
        is_section = bytes(block[:4]) == _SECTION_START
        if is_section:
            self._order, self._interface_count = ">" if block[8] == 0x1A else "<", 0
        length: int = struct.unpack_from(self._order + "I", block, 4)[0]
        if is_section:
            return length if struct.unpack_from(self._order + "I", block, 8) == (0x1A2B3C4D,) else 0
        if length < 20:
            return 0
        link_type, snap_bytes = struct.unpack_from(self._order + "H2xI", block, 8)
        ticks_per_s, offset_s, at = 1_000_000, 0, 16
        while at + 8 < length:
            code, size = struct.unpack_from(self._order + "HH", block, at)
            if code == 0 or at + 8 + size > length:
                break
            if code == _RESOLUTION_OPTION and size == 1:
                ticks_per_s = 2 ** (block[at + 4] & 0x7F) if block[at + 4] & 0x80 else 10 ** block[at + 4]
            elif code == _OFFSET_OPTION and size == 8:
                (offset_s,) = struct.unpack_from(self._order + "q", block, at + 4)
            at += 4 + (size + 3) // 4 * 4
        if ticks_per_s >> 64:
            return 0
        self._interfaces[self._interface_count] = (ticks_per_s, offset_s, link_type, snap_bytes)
        self._interface_count += 1
        return length
