"""The controller detector: it keeps the channel table, and reports the most suspect channel per host and peer."""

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
from threatsift.detectors.interface import Context, Detector
from threatsift.models.folder import Model
from threatsift.records.batches import SIZES, FlowBatch
from threatsift.records.findings import Finding, utc_time
from threatsift.records.needs import Needs, Offer
from threatsift.records.observables import of_address, of_host, of_port
from threatsift.records.state import State
from threatsift.traffic.addresses import address, endpoint_text
from threatsift.traffic.packets import TCP

_JUDGE_EVERY_US = 60_000_000
_FORGET_AFTER_US = 24 * 3_600_000_000
# Channels, and connections.
_LIMITS, _LIVE_LIMITS = (500_000, 3_000_000), (100_000, 400_000)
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


class ControllerDetector(Detector[FlowBatch]):
    needs_lone_packets = False

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self._weights = model.settings(Weights)
        self._table = ChannelTable(*_LIVE_LIMITS if context.is_live else _LIMITS, self.dropped)
        self._judged_us = 0
        self._open: dict[str, Finding] = {}

    def prepare(self, offer: Offer) -> Needs:
        return replace(super().prepare(offer), flow_measures=frozenset({SIZES}))

    def update(self, batch: FlowBatch) -> Iterable[Finding]:
        self._table.add(connections(batch.flows, batch.clock_step_us))
        return ()

    def advance(self, time_us: int) -> Iterable[Finding]:
        if not self._table or abs(time_us - self._judged_us) < _JUDGE_EVERY_US:
            return ()
        self._judged_us = time_us
        self._table.forget(time_us - _FORGET_AFTER_US)
        alerts = {finding.id: finding for finding in self._findings(include_all=False)}
        started = [replace(finding, state="open") for id, finding in alerts.items() if id not in self._open]
        self._open |= alerts
        horizon = utc_time(time_us - _FORGET_AFTER_US)
        over = [id for id, finding in self._open.items() if finding.end and finding.end < horizon]
        return [*map(self._open.pop, over), *started]

    def snapshot(self) -> State:
        tables = dict(zip(("totals", "latest"), self._table.settled(), strict=True)) if self._table else {}
        return State(1, {"open": [finding.to_record() for finding in self._open.values()]}, tables)

    def merge(self, state: State) -> None:
        state.require(1)
        self._open |= {record["id"]: Finding.from_record(record) for record in state.values["open"]}
        if state.tables:
            self._table.merge(**state.tables)

    def finish(self) -> Iterator[Finding]:
        for finding in self._findings(self.include_all):
            self._open.pop(finding.id, None)
            yield finding
        yield from self._open.values()

    def _findings(self, include_all: bool) -> Iterator[Finding]:
        if not self._table:
            return
        channels = graded(measured_channels(self._table)).with_columns(score=self._weights.score())
        channels = channels.filter((pl.col("score") >= self.model.threshold) | include_all)
        channels = channels.sort("score", "count", "channel", descending=True)
        peer = pl.when(pl.col("swept") > 0).then(pl.col("port").cast(pl.UInt64)).otherwise("server")
        best = channels.filter(pl.struct("client", peer=peer).is_first_distinct())
        starts = self._table.settled()[1].join(best, "channel", "semi", maintain_order="left")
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
        protocol = "tcp" if channel["protocol"] == TCP else "udp"
        names = () if is_sweep else self.context.names.of(client, server)
        peers = () if is_sweep else (str(address(*server)), *names)
        return self.finding(
            (client, channel["port"] if is_sweep else server),
            channel["score"],
            subject=str(address(*client)),
            peer=None if is_sweep else endpoint_text(*server, channel["port"]),
            peer_names=names,
            observables=(
                of_address(str(address(*client)), "host"),
                *(observable for peer in peers for observable in of_host(peer, "peer")),
                of_port(channel["port"], protocol, "peer"),
            ),
            verdict="suspected controller" if alert else "below threshold",
            title=title,
            start=utc_time(channel["first_us"]),
            end=utc_time(channel["last_us"]),
            reasons=tuple(reasons),
            details={
                **details,
                "protocol": protocol,
                "connections": channel["total"],
                "behaviours": behaviours,
                "resembles": family,
                "starts_s": [round(start - channel["first_us"] / 1e6, 1) for start in channel["starts_s"]] * alert,
            },
        )
