"""The controller detector: it keeps the ledger, and reports the most suspect channel per host and peer."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from threatsift.detectors.c2.channel_table import ChannelTable
from threatsift.detectors.c2.connections import connections
from threatsift.detectors.c2.evidence import measured_channels
from threatsift.detectors.c2.explaining import explained
from threatsift.detectors.c2.families import PROFILE, resembled
from threatsift.detectors.c2.signs import SIGNS, graded
from threatsift.detectors.interface import Detector
from threatsift.inputs.interface import Reader
from threatsift.models.folder import Model
from threatsift.records.batches import Batch, FlowBatch, PacketBatch
from threatsift.records.findings import Finding, utc_time
from threatsift.traffic.addresses import address, endpoint_text
from threatsift.traffic.names import NameIndex
from threatsift.traffic.packets import TCP

_JUDGE_EVERY_US = 60_000_000
_FORGET_AFTER_US = 24 * 3_600_000_000
_LIVE_CHANNELS, _LIVE_CONNECTIONS = 100_000, 400_000
_DETAILS = ("port", "interval_s", "jitter_s", "regularity", "same_size", "failed_share", "bytes_sent", "bytes_received")


@dataclass(frozen=True)
class Weights:
    bias: float
    weights: dict[str, float]
    families: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not isinstance(self.weights, dict) or not self.weights.keys() <= SIGNS.keys():
            raise ValueError("it weighs a sign that is not known")
        numbers = [self.bias, *self.weights.values(), *(each.get(name) for each in self.families for name in PROFILE)]
        if not all(isinstance(number, int | float) for number in numbers):
            raise ValueError("a weight is not a number")

    def score(self) -> pl.Expr:
        logit = pl.sum_horizontal(pl.col(name) * weight for name, weight in self.weights.items()) + self.bias
        return 1 / (1 + (-logit).exp())


class ControllerDetector(Detector):
    needs_flows = True
    needs_lone_packets = False

    def __init__(self, model: Model, source: str, include_all: bool = False) -> None:
        super().__init__(model, source, include_all)
        self._weights = model.settings(Weights)
        self._ledger, self._names = ChannelTable(), NameIndex()
        self._judged_us = 0
        self._open: dict[str, Finding] = {}

    def prepare(self, input: Reader) -> None:
        input.wants_names = True

    def update(self, batch: Batch) -> Iterable[Finding]:
        if isinstance(batch, FlowBatch):
            self._ledger.add(connections(batch.flows))
        elif isinstance(batch, PacketBatch):
            self._names.add(batch.names)
        return ()

    def advance(self, time_us: int) -> Iterable[Finding]:
        self._ledger.max_channels, self._ledger.max_connections = _LIVE_CHANNELS, _LIVE_CONNECTIONS
        if not self._ledger or abs(time_us - self._judged_us) < _JUDGE_EVERY_US:
            return ()
        self._judged_us = time_us
        self._ledger.forget(time_us - _FORGET_AFTER_US)
        alerts = {finding.id: finding for finding in self._findings(include_all=False)}
        started = [replace(finding, state="open") for id, finding in alerts.items() if id not in self._open]
        self._open |= alerts
        horizon = utc_time(time_us - _FORGET_AFTER_US)
        over = [id for id, finding in self._open.items() if finding.end and finding.end < horizon]
        return [*map(self._open.pop, over), *started]

    @property
    def state(self) -> tuple[ChannelTable, NameIndex]:
        return copy.deepcopy((self._ledger, self._names))

    def merge(self, state: tuple[ChannelTable, NameIndex]) -> None:
        self._ledger.merge(state[0])
        self._names.merge(state[1])

    def finish(self) -> Iterator[Finding]:
        for finding in self._findings(self.include_all):
            self._open.pop(finding.id, None)
            yield finding
        yield from self._open.values()

    def notes(self) -> list[str]:
        return ["c2's ledger was full, and the least active channels were dropped"] * bool(self._ledger.dropped)

    def _findings(self, include_all: bool) -> Iterator[Finding]:
        if not self._ledger:
            return
        channels = graded(measured_channels(self._ledger)).with_columns(score=self._weights.score())
        channels = channels.filter((pl.col("score") >= self.model.threshold) | include_all)
        channels = channels.sort("score", "count", "channel", descending=True)
        peer = pl.when(pl.col("swept") > 0).then(pl.col("port").cast(pl.UInt64)).otherwise("server")
        best = channels.filter(pl.struct("client", peer=peer).is_first_distinct())
        starts = self._ledger.settled()[1].join(best, "channel", "semi", maintain_order="left")
        timelines = starts.group_by("channel").agg(starts_s=pl.col("start_us") / 1e6)
        for channel in best.join(timelines, "channel", maintain_order="left").iter_rows(named=True):
            yield self._finding(channel)

    def _finding(self, channel: dict[str, Any]) -> Finding:
        client, server = ((channel[f"{side}_high"], channel[f"{side}_low"]) for side in ("client", "server"))
        title, reasons, behaviours = explained(channel, self._weights.weights)
        if family := resembled(channel, self._weights.families):
            title += f"; resembles {family}"
            reasons.append(f"port, interval and size resemble {family}'s check-ins")
        is_sweep, alert = channel["swept"] > 0, channel["score"] >= self.model.threshold
        details = {name: round(value, 3) if isinstance(value := channel[name], float) else value for name in _DETAILS}
        return self.finding(
            (client, channel["port"] if is_sweep else server),
            channel["score"],
            subject=str(address(*client)),
            peer=None if is_sweep else endpoint_text(*server, channel["port"]),
            peer_names=() if is_sweep else self._names.of(client, server),
            verdict="suspected controller" if alert else "below threshold",
            title=title,
            start=utc_time(channel["first_us"]),
            end=utc_time(channel["last_us"]),
            reasons=tuple(reasons),
            details={
                **details,
                "protocol": "tcp" if channel["protocol"] == TCP else "udp",
                "connections": channel["total"],
                "behaviours": behaviours,
                "resembles": family,
                "starts_s": [round(start - channel["first_us"] / 1e6, 1) for start in channel["starts_s"]] * alert,
            },
        )
