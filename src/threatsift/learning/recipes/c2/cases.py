"""Labelled captures as `c2` sees them: their channels, with every sign graded."""

from collections.abc import Iterable, Sequence
from datetime import UTC
from typing import NamedTuple

import polars as pl

from threatsift.detectors.c2.detector import ControllerDetector
from threatsift.detectors.c2.evidence.tables import TABLES, record_batch
from threatsift.detectors.c2.measures.features import measure_channels
from threatsift.detectors.c2.signs import grade_signs
from threatsift.detectors.c2.spec import SPEC
from threatsift.engine.assembly import FlowAssembler
from threatsift.engine.preparing import add_role_columns, add_source
from threatsift.learning.data.labelled_captures import LabelledCapture, read_capture
from threatsift.learning.data.labelled_tables import Labelling
from threatsift.records.batches import Batch, EventBatch, FlowBatch
from threatsift.records.needs import Needs
from threatsift.tables.table_set import TableSet
from threatsift.tables.windows import Window, plan_spans
from threatsift.traffic.addresses import format_addresses
from threatsift.traffic.name_index import NAME_TABLES, record_names


class GradedCapture(NamedTuple):
    """A capture and its channels. Of an infected one, only the infected hosts' channels are kept."""

    capture: LabelledCapture
    channels: pl.DataFrame

    @property
    def is_listed(self) -> pl.Series:
        """Tell which channels lead to a listed controller. All do where none is listed."""
        if not self.capture.infected or not self.capture.peers:
            return pl.repeat(True, self.channels.height, eager=True)
        by_name = self.channels["name"].is_in(self.capture.peers).fill_null(False)
        return (by_name | _are_among(self.channels, "server", self.capture.peers)) & (self.channels["swept"] == 0)


def load_cases(captures: Sequence[LabelledCapture], labelling: Labelling) -> list[GradedCapture]:
    """Read and grade each capture that holds traffic."""
    needs = Needs.of("packets", *SPEC.methods["traffic"].consumes)
    found = ((each, collect_evidence(read_capture(each, labelling, needs), each.inside)) for each in captures)
    return [build_case(capture, tables) for capture, tables in found if tables]


def collect_evidence(batches: Iterable[Batch], inside: Sequence[str] = ()) -> list[TableSet]:
    """Fill `c2`'s tables and the name index as a scan does. Return neither if there is no batch."""
    evidence, names, tables = TableSet(TABLES), TableSet(NAME_TABLES), []
    for batch in FlowAssembler().run(add_source(batch, 0) for batch in batches):
        batch, tables = add_role_columns(batch, inside), [evidence, names]
        if isinstance(batch, EventBatch):
            record_names(names, batch.kind, batch.events)
        if isinstance(batch, EventBatch | FlowBatch):
            record_batch(evidence, batch)
    return tables


def build_case(capture: LabelledCapture, tables: Sequence[TableSet]) -> GradedCapture:
    """Measure and grade the channels of a capture, in each window that a scan would judge."""
    parts = []
    for number, span_us in enumerate(plan_spans(tables[0].hours, UTC, ControllerDetector.longest_window_hours)):
        if measured := measure_channels(Window(tables, span_us), knows_inside=bool(capture.inside)):
            # Channels of different windows must not add up.
            parts.append(grade_signs(measured).to_frame().with_columns(pl.col("client", "channel").hash(number)))
    if not parts:
        return GradedCapture(capture, pl.DataFrame())
    channels = pl.concat(parts, how="diagonal_relaxed")
    if capture.infected and capture.hosts:
        channels = channels.filter(_are_among(channels, "client", capture.hosts))
    return GradedCapture(capture, channels)


def _are_among(channels: pl.DataFrame, side: str, addresses: Sequence[str]) -> pl.Series:
    return format_addresses(channels[f"{side}_high"], channels[f"{side}_low"]).is_in(addresses)
