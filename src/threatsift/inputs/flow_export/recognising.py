"""Telling a capture that was made of flow export alone from one of a network's traffic."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from threatsift._util.arrays import Array
from threatsift.errors import InputError
from threatsift.inputs.captures import Capture
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream
from threatsift.records.batches import Batch
from threatsift.records.needs import Needs
from threatsift.traffic.flow_export.recognition import holds_export, starts_like_export
from threatsift.traffic.packets.schema import UDP

# More senders than this may be a flood that is dressed up as flow export.
_MOST_EXPORTERS = 20
_HEAD_BYTES = 128 << 10


class _Head(Capture):
    """Looks at the first packets of a capture, and yields none."""

    is_export = False

    def _make_batches(
        self, chunk: Array, frames: Array, packets: Array, captured: Array, has_payloads: bool, needs: Needs
    ) -> Iterator[Batch]:
        if len(packets) and (packets["protocol"] == UDP).all():
            is_alike = starts_like_export(chunk, packets["payload_at"], captured).all()
            has_few_senders = len(np.unique(packets["src_low"])) <= _MOST_EXPORTERS
            self.is_export = bool(is_alike and has_few_senders and holds_export(chunk, packets, captured))
        return iter(())


def begins_with_export(stream: Stream, format: str) -> bool:
    """Tell whether all of a capture's first packets are flow export. The stream stays where it is."""
    head = _Head(Stream(iter([stream.peek(_HEAD_BYTES)])), format, ReadCounts())
    with suppress(InputError):  # the head ends inside a packet
        list(head.read(Needs()))
    return head.is_export
