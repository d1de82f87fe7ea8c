"""What the driver does once to each batch, for all detectors: it numbers the source, joins small ones, adds roles."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from threatsift.records.batches import Batch, EventBatch, FlowBatch, PacketBatch
from threatsift.traffic.flows.roles import add_roles, add_sides

_ENOUGH_ROWS, _ENOUGH_BATCHES = 30_000, 500


def add_source(batch: Batch, number: int) -> Batch:
    """Write the number of the batch's source into each of its packets, flows or events."""
    if isinstance(batch, PacketBatch):
        batch.packets["source"] = number
    elif isinstance(batch, FlowBatch | EventBatch) and "source" not in _get_rows(batch):
        numbers = pl.Series("source", np.full(len(batch), number, np.uint32))
        return _replace_rows(batch, _get_rows(batch).hstack([numbers]))
    return batch


def add_role_columns(batch: Batch, inside: Sequence[str]) -> Batch:
    """Add the columns of `traffic.flows.roles` to a batch of flows or events."""
    if isinstance(batch, FlowBatch):
        return replace(batch, flows=add_roles(batch.flows, inside))
    if isinstance(batch, EventBatch):
        return replace(batch, events=add_sides(batch.events, inside))
    return batch


class BatchJoiner:
    """Joins small batches of flows or events. A detector takes about as long over a hundred rows as ten thousand."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, list[FlowBatch | EventBatch]] = defaultdict(list)

    def join(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield the batches that are large enough by now, and keep the rest for later calls or for `flush`."""
        for batch in batches:
            if not isinstance(batch, FlowBatch | EventBatch):
                yield batch
                continue
            key = _describe_layout(batch)
            alike = self._waiting[key]
            alike.append(batch)
            if len(alike) >= _ENOUGH_BATCHES or sum(map(len, alike)) >= _ENOUGH_ROWS:
                yield _concatenate(self._waiting.pop(key))

    def flush(self) -> list[Batch]:
        """Return all that is still waiting."""
        waiting, self._waiting = self._waiting, defaultdict(list)
        return list(map(_concatenate, waiting.values()))


def _describe_layout(batch: FlowBatch | EventBatch) -> Hashable:
    """Return what batches must have in common to be joined."""
    if isinstance(batch, FlowBatch):
        return batch.kind, batch.metered, batch.clock_step_us, *batch.flows.columns
    return batch.kind, batch.is_from_server, *batch.events.columns


def _concatenate(batches: Sequence[FlowBatch | EventBatch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    return _replace_rows(batches[0], pl.concat(map(_get_rows, batches), rechunk=True))


def _get_rows(batch: FlowBatch | EventBatch) -> pl.DataFrame:
    return batch.flows if isinstance(batch, FlowBatch) else batch.events


def _replace_rows(batch: FlowBatch | EventBatch, rows: pl.DataFrame) -> Batch:
    return replace(batch, flows=rows) if isinstance(batch, FlowBatch) else replace(batch, events=rows)
