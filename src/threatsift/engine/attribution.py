"""On a timeline of several sources, which one a finding came from: the one that held its addresses when it began."""

import ipaddress
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from threatsift.records.batches import Batch, EventBatch, FlowBatch, PacketBatch
from threatsift.records.findings import Finding, time_us
from threatsift.records.needs import Kind
from threatsift.traffic.addresses import halves
from threatsift.traffic.records import to_frame

_MOST_SPANS = 500_000
# Grouping takes milliseconds however few the rows, so small batches wait for each other.
_MOST_WAITING_ROWS, _MOST_WAITING_BATCHES = 50_000, 200
_KEYS = ("low", "high", "source", "kind")
_TOTALS = (pl.col("first_us").min(), pl.col("last_us").max(), pl.col("count").sum())
_ENDS = ("src_high", "src_low", "dst_high", "dst_low")


class SourceSpans:
    """When each source first and last held each address. Past its limit it keeps the busiest."""

    def __init__(self) -> None:
        self._spans: list[pl.DataFrame] = []
        self._unsettled = self._waiting_rows = 0
        self._waiting: list[tuple[pl.DataFrame, str, Kind]] = []

    def update(self, batch: Batch) -> None:
        if isinstance(batch, PacketBatch):
            rows = to_frame(batch.packets, ("time_us", *_ENDS))
            first_us = last_us = rows["time_us"]
        elif isinstance(batch, FlowBatch):
            rows = batch.flows
            first_us, last_us = rows["start_us"], rows["start_us"] + rows["duration_us"]
        elif isinstance(batch, EventBatch) and "dst_low" in batch.events:
            rows = batch.events
            first_us = last_us = rows["time_us"]
        else:
            return
        rows = pl.DataFrame({**{name: rows[name] for name in _ENDS}, "first_us": first_us, "last_us": last_us})
        self._waiting.append((rows, _printable(batch.source), batch.kind))
        self._waiting_rows += len(rows)
        if self._waiting_rows >= _MOST_WAITING_ROWS or len(self._waiting) >= _MOST_WAITING_BATCHES:
            self._group_waiting()

    def _group_waiting(self) -> None:
        frames, sources, kinds = zip(*self._waiting, strict=True)
        self._waiting, self._waiting_rows = [], 0
        origins = pl.DataFrame({"source": sources, "kind": kinds})
        numbers = np.arange(len(frames), dtype=np.uint32).repeat(list(map(len, frames)))
        rows = pl.concat(frames, rechunk=True).hstack([pl.Series("origin", numbers)])
        for side in ("src", "dst"):
            known = rows.drop_nulls(f"{side}_low")  # a notice may name only one address
            spans = known.group_by("origin", low=f"{side}_low", high=f"{side}_high").agg(*_TOTALS[:2], count=pl.len())
            self.merge(spans.hstack(origins[spans["origin"]]))

    def merge(self, spans: pl.DataFrame) -> None:
        if spans.height:
            self._spans.append(spans.select(*_KEYS, "first_us", "last_us", pl.col("count").cast(pl.Int64)))
            self._unsettled += spans.height
        if self._unsettled > 2 * _MOST_SPANS:
            self.settled()

    def settled(self) -> pl.DataFrame:
        if self._waiting:
            self._group_waiting()
        if self._unsettled:
            spans = pl.concat(self._spans).group_by(_KEYS).agg(_TOTALS).top_k(_MOST_SPANS, by="count")
            self._spans, self._unsettled = [spans.sort("low").rechunk()], 0
        return self._spans[0] if self._spans else pl.DataFrame()

    def source_of(self, finding: Finding, kinds: Sequence[Kind], sources: Sequence[str]) -> str:
        """`kinds` are those of its detector, the most telling first."""
        start_us = time_us(finding.start) if finding.start else 0
        waits: dict[tuple[str, Kind], list[int]] = defaultdict(list)
        for observable in finding.observables:
            if observable.kind in ("address", "network") and observable.role != "sender":
                for source, kind, first_us in self._holding(observable.value, start_us):
                    waits[source, kind].append(start_us - first_us)

        def rank(key: tuple[str, Kind]) -> tuple[int, int, int, str]:
            kind = "flows" if key[1] == "packets" and "packets" not in kinds else key[1]
            return kinds.index(kind) if kind in kinds else len(kinds), -len(waits[key]), min(waits[key]), key[0]

        best = min(waits, key=rank, default=("",))[0]
        return next((source for source in sources if _printable(source) == best), sources[0])

    def _holding(self, text: str, at_us: int) -> list[tuple[str, Kind, int]]:
        if (spans := self.settled()).is_empty():
            return []
        network = ipaddress.ip_network(text)
        first, last = halves(network[0]), halves(network[-1])
        lows = spans["low"].to_numpy()
        start, end = lows.searchsorted(np.uint64(first[1])), lows.searchsorted(np.uint64(last[1]), "right")
        rows = spans[int(start) : int(end)].select("source", "kind", "high", "first_us", "last_us").iter_rows()
        earliest: dict[tuple[str, Kind], int] = {}
        for source, kind, high, first_us, last_us in rows:
            if first[0] <= high <= last[0] and first_us <= at_us <= last_us:
                earliest[source, kind] = min(first_us, earliest.get((source, kind), first_us))
        return [(*key, first_us) for key, first_us in earliest.items()]


def _printable(source: str) -> str:
    """A path may hold bytes that are not text, which a table cannot."""
    return source.encode(errors="backslashreplace").decode()
