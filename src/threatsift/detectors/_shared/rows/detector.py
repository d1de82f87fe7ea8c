"""The row detector. It keeps no state but a count of how familiar its input looks."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors._shared.rows import features
from threatsift.detectors._shared.rows.explaining import row_ids, row_reasons
from threatsift.detectors.interface import Detector, Found
from threatsift.errors import UnwantedInputError
from threatsift.inputs.interface import Reader
from threatsift.inputs.table_reader import TableReader
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.views import ColumnView, FlowView, UnswView, View
from threatsift.models.folder import Model
from threatsift.models.outliers import is_unfamiliar
from threatsift.models.scorers import load_scorer, loading
from threatsift.records.batches import Batch, FlowBatch, RowBatch
from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import finding_id
from threatsift.traffic.addresses import format_addresses
from threatsift.traffic.flows import with_estimates

# By construction, 1% of the training rows are unfamiliar.
_UNFAMILIAR_SHARE = 0.15
_CHECKED_ROWS = 1000


@dataclass(frozen=True)
class RowSettings:
    view: str
    vocabularies: dict[str, list[str]] = field(default_factory=dict)


def view_for(model: Model, table: Table, dialect: str | None) -> View | None:
    """The view that gives this model its measures, or None if the table is of another kind."""
    settings = model.settings(RowSettings)
    if settings.view == "flow":
        return FlowView(table, dialect) if FlowView.fits(table) else None
    if settings.view == "unsw":
        return UnswView(table) if UnswView.fits(table) else None
    view = ColumnView(table, model.features, list(settings.vocabularies))
    return view if view.columns else None


class RowDetector(Detector):
    def __init__(self, model: Model, source: str, include_all: bool = False) -> None:
        super().__init__(model, source, include_all)
        self._settings = model.settings(RowSettings)
        self.scorer = load_scorer(model)
        with loading(model):
            self._needed = features.needed_measures(self._settings.view, model.features)
            is_unfamiliar(self.scorer.ordinary[None], self.scorer.arrays)
        self._key = self._settings.view if self._settings.view != "columns" else model.reference
        self.needs_flows = self.reads_logs = self._settings.view == "flow"
        self._metered = self._checked = self._unfamiliar = 0
        self._estimates = False

    def prepare(self, input: Reader) -> None:
        if isinstance(input, TableReader) and (view := view_for(self.model, input.table, input.settings.dialect)):
            input.request_rows(self._key, view, self._needed)
            self.needs_flows = self.reads_logs = False
        elif not self.needs_flows or input.kind == "table":
            needed = ", ".join(sorted(self._needed)[:8])
            raise UnwantedInputError(f"it lacks the columns that {self.model.name} needs ({needed}, …)")
        elif isinstance(input, TableReader):
            input.request_flows(self._needed & {"fwd_packets", "bwd_packets"})

    def update(self, batch: Batch) -> Iterable[Found]:
        if isinstance(batch, RowBatch) and batch.key == self._key:
            measures = batch.rows
        elif isinstance(batch, FlowBatch) and self.needs_flows:
            measures = (
                batch.flows.with_row_index("#row", self._metered + 1) if batch.metered else with_estimates(batch.flows)
            )
            self._estimates |= not batch.metered and any(batch.flows[name].has_nulls() for name in self._needed)
            self._metered += measures.height
        else:
            return ()
        values, rows = self.features_of(measures)
        scores = self.scorer.scores(rows)
        some = self.scorer.scaling.filled(rows[:: len(rows) // _CHECKED_ROWS + 1])
        self._checked += len(rows)
        self._unfamiliar += round(is_unfamiliar(some, self.scorer.arrays).mean() * len(rows))
        shown = np.flatnonzero((scores >= self.model.threshold) | self.include_all)
        if not len(shown):
            return ()
        materialise = partial(self._findings, measures, values, rows, scores, shown)
        return [FindingBlock(self.model.detector, scores[shown], scores[shown] >= self.model.threshold, materialise)]

    def features_of(self, measures: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
        values = features.feature_frame(measures, self._settings.view, self.model.features)
        return values, features.encoded(values, self._settings.vocabularies)

    def notes(self) -> list[str]:
        name, share = self.model.name, self._unfamiliar / max(1, self._checked)
        notes = [f"{name} got packet sizes and pauses that were estimated from the log's totals"] * self._estimates
        if share > _UNFAMILIAR_SHARE and self._unfamiliar > 2:
            notes.append(f"{share:.0%} of the rows are far from what {name} was trained on; distrust its scores here")
        return notes

    def _findings(
        self, measures: pl.DataFrame, values: pl.DataFrame, rows: Array, scores: Array, shown: Array, wanted: Array
    ) -> pl.DataFrame:
        chosen = shown[wanted]
        measures, alert = measures[chosen], pl.Series(scores[chosen] >= self.model.threshold)
        verdict, noun = ("flood", "a flood") if self.model.detector == "ddos" else ("attack", "an attack")
        words = [features.in_words(self._settings.view, name) for name in self.model.features]
        unfamiliar = is_unfamiliar(self.scorer.scaling.filled(rows[chosen]), self.scorer.arrays)
        columns: dict[str, pl.Expr | pl.Series] = {
            "id": row_ids(finding_id(self.model.name, self.source), measures["#row"].to_numpy()),
            "detector": pl.lit(self.model.detector),
            "model": pl.lit(self.model.name),
            "source": pl.lit(self.source.encode(errors="backslashreplace").decode()),
            "subject": pl.format("row {}", "#row"),
            "alert": alert,
            "verdict": pl.when(alert).then(pl.lit(verdict)).otherwise(pl.lit("benign")),
            "score": pl.Series(scores[chosen].round(4)),
            "title": pl.when(alert).then(pl.lit(f"Flow resembles {noun}")).otherwise(pl.lit("Flow looks ordinary")),
            "reasons": row_reasons(
                self.scorer, rows[chosen], alert.to_numpy(), words, values[chosen], self._settings.vocabularies
            ),
        }
        details: dict[str, pl.Expr | pl.Series] = {"unfamiliar": pl.Series(unfamiliar)}
        if "start_us" in measures:
            for side in ("src", "dst"):
                details[f"{side}_ip"] = format_addresses(measures[f"{side}_high"], measures[f"{side}_low"])
                details[f"{side}_port"] = pl.col(f"{side}_port")
            columns["title"] = pl.format(
                "{}: {} to {} port {}", columns["title"], details["src_ip"], details["dst_ip"], "dst_port"
            )
            columns["start"] = pl.col("start_us").cast(pl.Datetime("us", "UTC"))
            columns["end"] = (pl.col("start_us") + pl.col("duration_us")).cast(pl.Datetime("us", "UTC"))
        return measures.select(**columns, details=pl.struct(value.alias(name) for name, value in details.items()))
