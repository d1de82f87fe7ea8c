"""Joining the batches of small logs. A detector takes about as long over a hundred rows as over ten thousand."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

import polars as pl

from threatsift.records.batches import Batch, EventBatch, FlowBatch
from threatsift.traffic.flows.schema import EXPORT

_MOST_ROWS, _MOST_BATCHES = 50_000, 500


class Coalescer:
    def __init__(self) -> None:
        self._alike: dict[Hashable, list[FlowBatch | EventBatch]] = defaultdict(list)
        self._rows = self._batches = 0

    @property
    def is_full(self) -> bool:
        return self._rows >= _MOST_ROWS or self._batches >= _MOST_BATCHES

    def takes(self, batch: Batch) -> bool:
        """Keep the batch for `joined`, unless it is one whose order matters, as in pairing an exporter's records."""
        if isinstance(batch, EventBatch):
            self._alike[batch.kind, batch.is_from_server, *batch.events.columns].append(batch)
        elif isinstance(batch, FlowBatch) and not batch.is_one_way and EXPORT.keys().isdisjoint(batch.flows.columns):
            self._alike[batch.kind, batch.clock_step_us, *batch.flows.columns].append(batch)
        else:
            return False
        self._rows, self._batches = self._rows + len(batch), self._batches + 1
        return True

    def joined(self) -> Iterator[Batch]:
        """What was kept, without its sources."""
        groups, self._alike = self._alike.values(), defaultdict(list)
        self._rows = self._batches = 0
        for batches in groups:
            field = "flows" if isinstance(batches[0], FlowBatch) else "events"
            rows = pl.concat([getattr(batch, field) for batch in batches], rechunk=True)
            yield replace(batches[0], source="", **{field: rows})
