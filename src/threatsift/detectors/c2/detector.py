"""The controller detector, which reports the most suspect channel for each host and peer."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.phrases import join_words
from threatsift._util.times import DAY_US, HOUR_US
from threatsift.detectors.c2.describing import describe_channel
from threatsift.detectors.c2.evidence.connections import ENDPOINTS
from threatsift.detectors.c2.evidence.tables import TABLES, record_batch
from threatsift.detectors.c2.families import REQUEST_SHAPE
from threatsift.detectors.c2.measures.features import measure_channels
from threatsift.detectors.c2.new_peers import NewPeers
from threatsift.detectors.c2.scoring import add_company, may_reach, score_alone
from threatsift.detectors.c2.signs import grade_signs
from threatsift.detectors.c2.weights import Weights
from threatsift.detectors.interface import Context
from threatsift.detectors.table_detector import MOST_NEAR_MISSES, TableDetector
from threatsift.models.folder import Model
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.records.findings import Finding
from threatsift.records.state import State
from threatsift.tables.columns import Columns
from threatsift.tables.windows import Window

col = pl.col
_GRADED_AT_ONCE = 16_000
_EVIDENCE = {"flows": "flows", "sizes": "byte counts", "dns": "DNS", "http": "HTTP", "tls": "TLS"}


class ControllerDetector(TableDetector[FlowBatch | EventBatch]):
    """Keeps connections and events, and weighs the signs of each channel."""

    tables = TABLES
    needs_lone_packets = False
    takes_samples = False

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self._weights = model.read_parameters(Weights)
        # The kinds of batch that came, and "sizes" once a flow had a count of bytes.
        self._kinds: set[str] = set()

    def update(self, batch: FlowBatch | EventBatch) -> Iterable[Finding]:
        if isinstance(batch, EventBatch) and batch.is_from_server:
            return ()
        record_batch(self.evidence, batch)
        self._kinds.add(batch.kind)
        if isinstance(batch, FlowBatch) and (batch.flows["src_bytes"].count() or batch.flows["dst_bytes"].max()):
            self._kinds.add("sizes")
        return ()

    def judge(self, window: Window, include_all: bool) -> Iterator[Finding]:
        least = 0 if include_all else self.least_score
        new_peers = self._open_memory(window)

        def find_suspects(channels: Columns, scores: Array | None = None) -> Array:
            is_suspect = may_reach(self._score(channels) if scores is None else scores, channels.client, least)
            return is_suspect | new_peers.find(channels) if new_peers else is_suspect

        measured = measure_channels(window, bool(self.context.settings.inside), find_suspects if least else None)
        if measured is None:
            return
        scored = score_alone(grade_signs(measured), self._weights)
        if not (is_kept := find_suspects(scored, scored.score)).any():
            return
        channels = add_company(scored.take(is_kept).to_frame(), self._weights)
        if new_peers:
            channels = new_peers.raise_scores(channels, self._weights)
        channels = channels.filter(col("score") >= least)
        channels = channels.with_columns(request_shape=REQUEST_SHAPE)
        channels = channels.sort("score", "count", *ENDPOINTS, "name", descending=True)
        peer = pl.when(col("swept") > 0).then(col("port").cast(pl.UInt64)).otherwise("peer")
        channels = channels.filter(pl.struct("client", peer=peer).is_first_distinct())
        if not include_all:
            channels = channels.filter((col("score") < self.model.threshold).cum_sum() <= MOST_NEAR_MISSES)
        for channel in channels.iter_rows(named=True):
            identity, fields = describe_channel(channel, self._weights, channel["score"] >= self.model.threshold)
            yield self.finding(identity, channel["score"], **fields)

    def snapshot(self) -> State:
        return replace(super().snapshot(), values={"kinds": sorted(self._kinds)})

    def merge(self, state: State) -> None:
        super().merge(state)
        self._kinds.update(state.values["kinds"])

    def list_notes(self) -> list[str]:
        missing = [words for kind, words in _EVIDENCE.items() if kind not in self._kinds]
        return [f"c2 had no {join_words(missing, 'or')} to go by"] if missing and self._kinds else []

    def _open_memory(self, window: Window) -> NewPeers | None:
        """Return the memory of the days before the window's last 24 hours, or None if no such day is known."""
        memory, hours = self.context.memory, self.evidence.hours
        if memory is None or not hours:
            return None
        start_us, end_us = window.span_us or (min(hours) * HOUR_US, (max(hours) + 1) * HOUR_US)
        time_us = max(start_us, end_us - DAY_US)
        return NewPeers(memory, time_us) if time_us > start_us + HOUR_US or memory.count_days(time_us) else None

    def _score(self, channels: Columns) -> Array:
        """Return the scores of measured channels. They are graded a few at a time, which keeps them in the cache."""
        parts = channels.iter_slices(_GRADED_AT_ONCE)
        return np.concatenate([score_alone(grade_signs(part), self._weights).score for part in parts])
