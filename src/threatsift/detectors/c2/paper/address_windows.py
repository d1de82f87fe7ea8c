"""The swarm paper's detector: an address is judged by the mean score of its windows."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from threatsift._util.phrases import format_count
from threatsift.detectors.interface import Context, Detector
from threatsift.models.folder import Model
from threatsift.models.scorers import load_scorer
from threatsift.records.batches import PacketBatch
from threatsift.records.findings import Finding, utc_time
from threatsift.records.observables import of_address
from threatsift.records.state import State
from threatsift.traffic.address_statistics import (
    SET_A,
    SET_B,
    WINDOW_US,
    compute_address_windows,
    count_ticks,
    sum_ticks,
)
from threatsift.traffic.addresses import make_address

_MAX_TICKS, _MAX_ADDRESSES = 2_000_000, 200_000
_LIVE_PERIOD_US = 60 * WINDOW_US


class AddressWindowDetector(Detector[PacketBatch]):
    """Scores each address's traffic in windows of ten seconds, and reports the mean score."""

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self.scorer = load_scorer(model)
        if not set(map(str, model.features)) <= {*SET_A, *SET_B}:
            raise model.explain_damage("it has a feature that is in neither attribute set")
        self._ticks: list[pl.DataFrame] = []
        self._addresses: list[pl.DataFrame] = []
        self._period: int | None = None

    def update(self, batch: PacketBatch) -> Iterable[Finding]:
        self._add([count_ticks(batch.packets)])
        return ()

    def advance(self, time_us: int) -> Iterable[Finding]:
        """Judge a live stream ten minutes at a time."""
        before, self._period = self._period, time_us // _LIVE_PERIOD_US
        return list(self.finish()) if before not in (None, self._period) else ()

    def snapshot(self) -> State:
        held = {"ticks": self._ticks, "addresses": self._addresses}
        return State(1, {"period": self._period}, {name: pl.concat(frames) for name, frames in held.items() if frames})

    def merge(self, state: State) -> None:
        state.require(1)
        self._period = self._period or state.values["period"]
        self._addresses += [state.tables["addresses"]] if "addresses" in state.tables else []
        self._add([state.tables["ticks"]] if "ticks" in state.tables else [])

    def _add(self, ticks: list[pl.DataFrame]) -> None:
        self._ticks += ticks
        if sum(map(len, self._ticks)) > _MAX_TICKS:
            self._score_windows()

    def finish(self) -> Iterator[Finding]:
        self._score_windows()
        addresses, self._addresses = self._addresses, []
        for frame in addresses:
            frame = frame.with_columns(score=pl.col("score") / pl.col("windows"))
            shown = frame.filter((pl.col("score") >= self.model.threshold) | self.include_all)
            yield from map(self._describe_window, shown.sort("score", "low", descending=True).iter_rows(named=True))

    def _score_windows(self) -> None:
        if self._ticks:
            windows, self._ticks = compute_address_windows(sum_ticks(self._ticks)), []
            rows = windows.select(self.model.features).cast(pl.Float32)
            scored = windows.select("high", "low", "first_us", "last_us", values=pl.lit(rows.to_struct()))
            self._addresses.append(
                scored.with_columns(score=pl.Series(self.scorer.compute_scores(rows.to_numpy())), windows=1)
            )
        if self._addresses:
            addresses = pl.concat(self._addresses).sort("score").group_by("high", "low")
            totals = pl.col("first_us").min(), pl.col("last_us").max(), pl.col("values").last()
            scored = addresses.agg(*totals, pl.col("score", "windows").sum())
            self._addresses = [scored.top_k(_MAX_ADDRESSES, by="score")]
            self.dropped["low-scoring addresses were forgotten by c2"] += max(0, scored.height - _MAX_ADDRESSES)

    def _describe_window(self, row: dict[str, Any]) -> Finding:
        host, values, alert = make_address(row["high"], row["low"]), row["values"], row["score"] >= self.model.threshold
        pushes = self.scorer.compute_contributions(pl.DataFrame([values]).to_numpy())[0]
        reasons = [
            f"{name.replace('_', ' ')}: {values[name]:.3g} (usually {self.scorer.ordinary[position]:.3g})"
            for position in (-pushes).argsort()[:2]
            for name in [self.model.features[position]]
        ]
        return self.finding(
            (self.model.name, host, row["first_us"]),
            row["score"],
            subject=str(host),
            host=str(host),
            observables=(of_address(str(host), "host"),),
            verdict="suspected malware traffic" if alert else "below threshold",
            title="Traffic statistics resemble malware's" if alert else "Traffic statistics look ordinary",
            start=utc_time(row["first_us"]),
            end=utc_time(row["last_us"]),
            reasons=(f"the mean score of {format_count(row['windows'], 'window')} of 10 s", *reasons),
        )
