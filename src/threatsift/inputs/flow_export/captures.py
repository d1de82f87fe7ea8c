"""`--exports`: the flows inside a capture of NetFlow, IPFIX or sFlow datagrams."""

from collections.abc import Iterator

import numpy as np

from threatsift._util.arrays import Array
from threatsift.errors import InputError
from threatsift.inputs.captures import Capture
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.flow_export.batches import FORMAT, ExportFlows
from threatsift.inputs.streams import Stream
from threatsift.records.batches import Batch
from threatsift.records.needs import Needs, Offer
from threatsift.records.settings import Settings
from threatsift.traffic.flow_export.decoder import NOT_EXPORT
from threatsift.traffic.flow_export.layouts import DATAGRAM
from threatsift.traffic.flow_export.recognition import starts_like_export
from threatsift.traffic.packets.schema import UDP, WHOLE

_GUESSED = "it was read as with --exports, since it begins with nothing but flow export"
_MIXED = "its other packets were not judged; scan it again with --no-exports"


class ExportCapture(Capture):
    """The reader of a capture whose datagrams are flow export. It gives the flows in them."""

    kinds = ("flows",)
    must_be_read = True
    # Whether the size of a sampled frame stays as it was exported.
    counts_frames = False

    def __init__(self, stream: Stream, format: str, counts: ReadCounts, settings: Settings) -> None:
        # Frames are counted apart, since the records of this input are the flows.
        self._frame_counts, self._flow_counts = ReadCounts(), counts
        super().__init__(stream, format, self._frame_counts)
        self.format = FORMAT
        self._flows = ExportFlows(counts, settings.exporter)
        # Unless the user asked for the flows alone, other packets were meant to be judged too.
        self._problem_of_others = None if settings.exports else _MIXED
        if not settings.exports:
            counts.notes[_GUESSED] = None

    def offer(self) -> Offer:
        return Offer(FORMAT, self.kinds)

    def read(self, needs: Needs) -> Iterator[Batch]:
        try:
            yield from super().read(needs)
        finally:
            for reason, count in self._frame_counts.skipped.items():
                self._flows.skip(reason, count, self._frame_counts.damage)
            self._flows.finish()
        if self._frame_counts.records and not self._flow_counts.records:
            raise InputError("holds flow export, but only templates, options or counters, and no flows")

    def _make_batches(
        self, chunk: Array, frames: Array, packets: Array, captured: Array, has_payloads: bool, needs: Needs
    ) -> Iterator[Batch]:
        is_export = (packets["protocol"] == UDP) & starts_like_export(chunk, packets["payload_at"], captured)
        is_whole = is_export & (packets["fragment"] == WHOLE) & (captured == packets["payload_bytes"])
        self._flows.skip(NOT_EXPORT, int(np.count_nonzero(~is_export)), self._problem_of_others)
        damage = "some datagrams are fragmented, or cut short by the capture's snap length"
        self._flows.skip("incomplete datagram", int(np.count_nonzero(is_export & ~is_whole)), damage)
        packets = packets[is_whole]
        datagrams = np.empty(len(packets), DATAGRAM)
        for name, source in (("time_us", "time_us"), ("high", "src_high"), ("low", "src_low"), ("at", "payload_at")):
            datagrams[name] = packets[source]
        datagrams["port"] = packets["src_port"]
        datagrams["end"] = datagrams["at"] + packets["payload_bytes"]
        batch = self._flows.update(chunk.tobytes(), datagrams, self.counts_frames)
        if batch:
            yield batch
