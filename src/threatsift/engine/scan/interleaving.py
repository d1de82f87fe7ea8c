"""Reading several captures at once, in the order of their packets' times, so that flows continue across files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from threatsift.records.batches import Batch, PacketBatch
from threatsift.tables.records import concatenate, select


@dataclass(frozen=True)
class WaitingCapture:
    """A capture that is opened only once the timeline reaches its start."""

    start_us: int
    read_batches: Callable[[], Iterator[Batch]]


def interleave(captures: list[WaitingCapture]) -> Iterator[Batch]:
    """Yield the batches of all captures, with their packets in the order of time."""
    waiting = sorted(captures, key=lambda capture: capture.start_us, reverse=True)
    running: list[tuple[PacketBatch, Iterator[Batch]]] = []

    def pull(batches: Iterator[Batch]) -> Iterator[Batch]:
        """Read on to a capture's next packets, and yield the batches before them, which need no order."""
        for batch in batches:
            if isinstance(batch, PacketBatch):
                running.append((batch, batches))
                return
            yield batch

    while waiting or running:
        # No packet that is still unread can be earlier than this.
        horizon_us = min((int(batch.list_times_us().max()) for batch, _ in running), default=None)
        if horizon_us is None or (waiting and waiting[-1].start_us <= horizon_us):
            yield from pull(waiting.pop().read_batches())
            continue
        heads, running = running, []
        if len(heads) == 1:  # the pieces of a rotated capture never overlap, and need no copying
            yield heads[0][0]
            yield from pull(heads[0][1])
            continue
        due = [replace(batch, packets=select(batch.packets, batch.list_times_us() <= horizon_us)) for batch, _ in heads]
        yield _merge([batch for batch in due if len(batch)])
        for batch, batches in heads:
            later = select(batch.packets, batch.list_times_us() > horizon_us)
            if len(later):
                running.append((replace(batch, packets=later), batches))
            else:
                yield from pull(batches)


def _merge(batches: list[PacketBatch]) -> PacketBatch:
    if len(batches) == 1:
        return batches[0]
    packets = concatenate([batch.packets for batch in batches])
    return PacketBatch(select(packets, np.argsort(packets["time_us"], kind="stable")))
