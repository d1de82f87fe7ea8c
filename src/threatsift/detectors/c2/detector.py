"""The controller detector: it keeps its observations, and reports the most suspect channel per host and peer."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import polars as pl

from threatsift._util.phrases import listed
from threatsift.detectors._shared.open_alerts import OpenAlerts
from threatsift.detectors.c2.channels import Named
from threatsift.detectors.c2.connections import ENDPOINTS, SERVER
from threatsift.detectors.c2.describing import described
from threatsift.detectors.c2.evidence import measured_channels
from threatsift.detectors.c2.first_signs import as_fitted
from threatsift.detectors.c2.observations import Observations
from threatsift.detectors.c2.shapes import LATEST
from threatsift.detectors.c2.signs import graded
from threatsift.detectors.c2.weights import Weights
from threatsift.detectors.interface import Context, Detector
from threatsift.models.folder import Model
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.records.findings import Finding
from threatsift.records.observables import Observable, of_host
from threatsift.records.state import State

_GRADED_AT_ONCE = 25_000
_EVIDENCE = {"flows": "flows", "sizes": "byte counts", "dns": "DNS", "http": "HTTP", "tls": "TLS"}


class ControllerDetector(Detector[FlowBatch | EventBatch]):
    needs_lone_packets = False
    takes_samples = False

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self._weights = model.settings(Weights)
        self._seen = Observations(context.settings.inside, context.is_live, self.dropped)
        self._alerts = OpenAlerts()

    def update(self, batch: FlowBatch | EventBatch) -> Iterable[Finding]:
        if not (isinstance(batch, EventBatch) and batch.is_from_server):
            self._seen.update(batch)
        return ()

    def advance(self, time_us: int) -> Iterable[Finding]:
        forget = partial(self._seen.forget, names=self.context.names)
        return self._alerts.advance(time_us, forget, partial(self._findings, include_all=False))

    def snapshot(self) -> State:
        return State(1, {"open": self._alerts.records(), "kinds": sorted(self._seen.kinds)}, self._seen.tables())

    def merge(self, state: State) -> None:
        state.require(1)
        self._alerts.merge(state.values["open"])
        self._seen.kinds.update(state.values["kinds"])
        self._seen.merge(dict(state.tables))

    def finish(self) -> Iterator[Finding]:
        return self._alerts.finish(self._findings(self.include_all, is_last=True))

    def notes(self) -> list[str]:
        missing = [words for kind, words in _EVIDENCE.items() if kind not in self._seen.kinds]
        return [f"c2 had no {listed(missing, 'or')} to go by"] if missing and self._seen.kinds else []

    def _findings(self, include_all: bool, is_last: bool = False) -> Iterator[Finding]:
        if not (measured := measured_channels(self._seen, self.context.names, is_last)):
            return
        channels, named = measured
        is_shown = (pl.col("score") >= self.model.threshold) | include_all
        parts = (as_fitted(graded(part), self._weights) for part in channels.iter_slices(_GRADED_AT_ONCE))
        shown = [part.with_columns(score=self._weights.score()).filter(is_shown) for part in parts]
        if not any(part.height for part in shown):
            return
        channels = pl.concat(shown).sort("score", "count", *ENDPOINTS, "name", descending=True)
        peer = pl.when(pl.col("swept") > 0).then(pl.col("port").cast(pl.UInt64)).otherwise("peer")
        best = channels.filter(pl.struct("client", peer=peer).is_first_distinct())
        for channel in _with_samples(best, named).iter_rows(named=True):
            identity, fields = described(channel, self._weights, channel["score"] >= self.model.threshold)
            fields["observables"] = _allowable(fields["observables"], channel)
            yield self.finding(identity, channel["score"], **fields)


def _allowable(observables: tuple[Observable, ...], channel: Mapping[str, Any]) -> tuple[Observable, ...]:
    """An allow-list matches the channel's name unless DNS contradicts it. A lookup that was not seen does not."""
    names = of_host(channel["name"], "peer") if channel["name"] and not channel["swept"] else ()
    if channel["is_contradicted"]:
        return tuple(each for each in observables if each not in names)
    return tuple(dict.fromkeys((*observables, *names)))


def _with_samples(channels: pl.DataFrame, named: Named) -> pl.DataFrame:
    """Add each channel's `first` connection, and when its latest began."""
    samples = (
        (named.routes, pl.struct(*SERVER, "client_port", "uid", "community_id").first().alias("first")),
        (named.connections, (pl.col("start_us").tail(LATEST) / 1e6).alias("starts_s")),
    )
    for rows, sample in samples:
        own = rows.filter(pl.col("channel").is_in(channels["channel"].implode())).sort("start_us", "client_port")
        channels = channels.join(own.group_by("channel").agg(sample), "channel", maintain_order="left")
    return channels
