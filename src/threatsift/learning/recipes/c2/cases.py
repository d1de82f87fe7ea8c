"""Labelled captures as `c2` sees them: their channels, with every sign graded."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from threatsift.detectors.c2.features import measure_channels
from threatsift.detectors.c2.signs import grade_signs
from threatsift.detectors.c2.spec import SPEC
from threatsift.detectors.c2.tables import TABLES, record_batch
from threatsift.engine.assembly import FlowAssembler
from threatsift.engine.preparing import add_role_columns, add_source
from threatsift.learning.data.labelled_captures import LabelledCapture, measured
from threatsift.learning.data.labelled_tables import Labelling
from threatsift.records.batches import Batch, EventBatch, FlowBatch
from threatsift.records.needs import Needs
from threatsift.tables.table_set import TableSet
from threatsift.tables.windows import Window
from threatsift.traffic.addresses import format_addresses
from threatsift.traffic.name_index import NAME_TABLES, record_names


class Case(NamedTuple):
    """Of an infected capture, `channels` are those of the infected hosts, and `listed` those with its controllers."""

    capture: LabelledCapture
    channels: pl.DataFrame
    listed: pl.DataFrame


def load_cases(captures: Sequence[LabelledCapture], labelling: Labelling) -> list[Case]:
    needs = Needs.of("packets", *SPEC.methods["traffic"].consumes)
    return [case_of(capture, channels) for capture, channels in measured(captures, labelling, needs, channels_of)]


def channels_of(batches: Iterable[Batch]) -> pl.DataFrame:
    """Measure and grade the channels of one timeline, as a scan of a single day does."""
    evidence, names = TableSet(TABLES), TableSet(NAME_TABLES)
    for batch in FlowAssembler().run(add_source(batch, 0) for batch in batches):
        batch = add_role_columns(batch, inside=())
        if isinstance(batch, EventBatch):
            record_names(names, batch.kind, batch.events)
        if isinstance(batch, EventBatch | FlowBatch):
            record_batch(evidence, batch)
    channels = measure_channels(Window([evidence, names]))
    return grade_signs(channels) if channels.height else channels


def case_of(capture: LabelledCapture, channels: pl.DataFrame) -> Case:
    def among(side: str, addresses: Sequence[str]) -> pl.Series:
        return format_addresses(channels[f"{side}_high"], channels[f"{side}_low"]).is_in(addresses)

    if not capture.infected or channels.is_empty():
        return Case(capture, channels, channels)
    channels = channels.filter(among("client", capture.hosts)) if capture.hosts else channels
    listed = channels.filter(among("server", capture.peers), swept=0) if capture.peers else channels
    return Case(capture, channels, listed)
