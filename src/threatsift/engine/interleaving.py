"""Joining several captures and logs into one timeline, for `--together`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from threatsift._util.arrays import Array
from threatsift.records.batches import Batch, FlowBatch, PacketBatch
from threatsift.traffic.names import Naming
from threatsift.traffic.records import concatenate, select


@dataclass(frozen=True)
class Part:
    """An input that is opened only once the timeline reaches its start."""

    start_us: int
    batches: Callable[[], Iterator[Batch]]


def time_span(batch: Batch) -> tuple[int, int]:
    assert isinstance(batch, PacketBatch | FlowBatch)
    times = batch.packets["time_us"] if isinstance(batch, PacketBatch) else batch.flows["start_us"].to_numpy()
    return int(times.min()), int(times.max())


def in_time_order(parts: list[Part]) -> Iterator[Batch]:
    """Packets are interleaved by time, so that flows continue across files. Logs need no order."""
    waiting = sorted(parts, key=lambda part: part.start_us, reverse=True)
    running: list[tuple[Array, Iterator[Batch]]] = []
    names: list[Naming] = []

    def pull(batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if isinstance(batch, PacketBatch):
                running.append((batch.packets, batches))
                names.extend(batch.names)
                return
            yield batch

    while waiting or running:
        # No packet that is still unread can be earlier than this.
        horizon_us = min((int(packets["time_us"].max()) for packets, _ in running), default=None)
        if horizon_us is None or (waiting and waiting[-1].start_us <= horizon_us):
            yield from pull(waiting.pop().batches())
            continue
        heads, running = running, []
        due = concatenate([select(packets, packets["time_us"] <= horizon_us) for packets, _ in heads])
        due = select(due, np.argsort(due["time_us"], kind="stable")) if len(heads) > 1 else due
        yield PacketBatch(due, tuple(names))
        names.clear()
        for packets, batches in heads:
            if len(later := select(packets, packets["time_us"] > horizon_us)):
                running.append((later, batches))
            else:
                yield from pull(batches)
