"""The row detector. It keeps no state but a count of how familiar its input looks."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors._shared.rows import features
from threatsift.detectors._shared.rows.explaining import explain_rows, make_row_ids
from threatsift.detectors.interface import Context, Detector, Found
from threatsift.errors import UnwantedInputError
from threatsift.models.folder import Model
from threatsift.models.outliers import is_unfamiliar
from threatsift.models.scorers import explain_load_errors, load_scorer
from threatsift.records.batches import FlowBatch, RowBatch
from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import FindingKind, make_finding_id
from threatsift.records.needs import Needs, Offer, RowRequest
from threatsift.records.state import State
from threatsift.traffic.addresses import format_addresses
from threatsift.traffic.flows.schema import add_estimates

# By construction, 1% of the training rows are unfamiliar.
_UNFAMILIAR_SHARE = 0.15
_CHECKED_ROWS = 1000


@dataclass(frozen=True)
class RowSettings:
    """The parameters of a row model: the view that it reads, and the words of each text column."""

    view: str
    vocabularies: dict[str, list[str]] = field(default_factory=dict)


class RowDetector(Detector[RowBatch | FlowBatch]):
    """The detector for a model that scores each row or flow by itself."""

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self._settings = model.read_parameters(RowSettings)
        self.scorer = load_scorer(model)
        with explain_load_errors(model):
            self._needed = features.list_required_measures(self._settings.view, model.features)
            self._optional = features.list_needed_measures(self._settings.view, model.features) - self._needed
            is_unfamiliar(self.scorer.ordinary[None], self.scorer.arrays)
        self.request = RowRequest(self._settings.view, self._settings.view, frozenset(self._needed))
        if self._settings.view == "columns":
            columns, texts = tuple(model.features), tuple(self._settings.vocabularies)
            self.request = replace(self.request, key=model.reference, columns=columns, texts=texts)
        self._counts: Counter[str] = Counter()

    def prepare(self, offer: Offer) -> Needs:
        if self.request.fits(offer):
            self.consumes = ("rows",)
            return Needs(frozenset(self.consumes), (self.request,))
        if self._settings.view != "flow" or not offer.gives("flows"):
            needed = ", ".join(sorted(self._needed)[:8])
            raise UnwantedInputError(f"it lacks the columns that {self.model.name} needs ({needed}, …)")
        self.consumes = ("flows",)
        return Needs(frozenset(self.consumes), flow_measures=self.request.measures & {"fwd_packets", "bwd_packets"})

    def update(self, batch: RowBatch | FlowBatch) -> Iterable[Found]:
        if isinstance(batch, RowBatch):
            if batch.key != self.request.key:
                return ()
            measures = batch.rows
        elif batch.metered:
            measures = batch.flows.with_row_index("#row", self._counts["checked"] + 1)
        else:
            measures = add_estimates(batch.flows)
            self._counts["estimated"] += any(batch.flows[name].has_nulls() for name in self._needed)
        self._counts["without flags"] += any(not measures[name].count() for name in self._optional)
        values, rows = self.compute_features(measures)
        scores = self.scorer.compute_scores(rows)
        some = self.scorer.scaling.fill_gaps(rows[:: len(rows) // _CHECKED_ROWS + 1])
        self._counts["checked"] += len(rows)
        self._counts["unfamiliar"] += round(is_unfamiliar(some, self.scorer.arrays).mean() * len(rows))
        shown = np.flatnonzero((scores >= self.model.threshold) | self.include_all)
        if not len(shown):
            return ()
        materialise = partial(self._describe_rows, measures, values, rows, scores, shown)
        alerts = scores[shown] >= self.model.threshold
        kind: FindingKind = "flood" if self.model.detector == "ddos" else "flows"
        block = FindingBlock(self.model.detector, scores[shown], alerts, materialise, kind=kind)
        if "start_us" not in measures:
            return [block]
        side = "dst" if kind == "flood" else "src"
        hosts = measures.select(f"{side}_high", f"{side}_low")[shown].hash_rows().to_numpy()
        return [replace(block, observes=("address", "port"), hosts=hosts)]

    def snapshot(self) -> State:
        return State(1, dict(self._counts))

    def merge(self, state: State) -> None:
        state.require(1)
        self._counts.update(state.values)

    def compute_features(self, measures: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
        """Return the model's features of these rows, as a table and as the numbers that it takes."""
        values = features.compute_features(measures, self._settings.view, self.model.features)
        return values, features.encode_rows(values, self._settings.vocabularies)

    def list_notes(self) -> list[str]:
        name, share = self.model.name, self._counts["unfamiliar"] / max(1, self._counts["checked"])
        notes = []
        if self._counts["estimated"]:
            notes.append(f"{name} got packet sizes and pauses that were estimated from the log's totals")
        if self._counts["without flags"]:
            notes.append(f"without the TCP flag counts, {name} cannot find port scans or SYN floods")
        if share > _UNFAMILIAR_SHARE and self._counts["unfamiliar"] > 2:
            notes.append(f"{share:.0%} of the rows are far from what {name} was trained on; distrust its scores here")
        return notes

    def _describe_rows(
        self, measures: pl.DataFrame, values: pl.DataFrame, rows: Array, scores: Array, shown: Array, wanted: Array
    ) -> pl.DataFrame:
        chosen = shown[wanted]
        measures, alert = measures[chosen], pl.Series(scores[chosen] >= self.model.threshold)
        verdict, noun = ("flood", "a flood") if self.model.detector == "ddos" else ("attack", "an attack")
        words = [features.describe_feature(self._settings.view, name) for name in self.model.features]
        unfamiliar = is_unfamiliar(self.scorer.scaling.fill_gaps(rows[chosen]), self.scorer.arrays)
        columns: dict[str, pl.Expr | pl.Series] = {
            "id": make_row_ids(make_finding_id(self.model.name, self.context.source), measures["#row"].to_numpy()),
            "detector": pl.lit(self.model.detector),
            "model": pl.lit(self.model.name),
            "source": pl.lit(self.context.source.encode(errors="backslashreplace").decode()),
            "subject": pl.format("row {}", "#row"),
            "alert": alert,
            "verdict": pl.when(alert).then(pl.lit(verdict)).otherwise(pl.lit("benign")),
            "score": pl.Series(scores[chosen].round(4)),
            "title": pl.when(alert).then(pl.lit(f"Flow resembles {noun}")).otherwise(pl.lit("Flow looks ordinary")),
            "reasons": explain_rows(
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
            observed = [("address", "src_ip", "host"), ("address", "dst_ip", "peer"), ("port", "dst_port", "peer")]
            columns["observables"] = pl.concat_list(
                pl.struct(kind=pl.lit(kind), value=details[name].cast(pl.String), role=pl.lit(role))
                for kind, name, role in observed
            )
            columns["start"] = pl.col("start_us").cast(pl.Datetime("us", "UTC"))
            columns["end"] = (pl.col("start_us") + pl.col("duration_us")).cast(pl.Datetime("us", "UTC"))
        return measures.select(**columns, details=pl.struct(value.alias(name) for name, value in details.items()))
