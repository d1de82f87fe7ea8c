"""Labelled captures as `c2` sees them: their channels, with every sign graded."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import polars as pl

from threatsift.detectors.c2.evidence import measured_channels
from threatsift.detectors.c2.observations import Observations
from threatsift.detectors.c2.signs import graded
from threatsift.detectors.c2.spec import SPEC
from threatsift.engine.assembly import FlowAssembler
from threatsift.learning.data.labelled_captures import LabelledCapture, measured
from threatsift.learning.data.labelled_tables import Labelling
from threatsift.records.batches import Batch, EventBatch, FlowBatch
from threatsift.records.needs import Needs
from threatsift.traffic.addresses import format_addresses
from threatsift.traffic.name_index import NameIndex


class Case(NamedTuple):
    """Of an infected capture, `channels` are those of the infected hosts, and `listed` those with its controllers."""

    capture: LabelledCapture
    channels: pl.DataFrame
    listed: pl.DataFrame


def load_cases(captures: Sequence[LabelledCapture], labelling: Labelling) -> list[Case]:
    needs = Needs.of("packets", *SPEC.methods["traffic"].consumes)
    return [case_of(capture, channels) for capture, channels in measured(captures, labelling, needs, channels_of)]


def channels_of(batches: Iterable[Batch]) -> pl.DataFrame:
    seen, names = Observations(), NameIndex()
    for batch in FlowAssembler().run(batches):
        if isinstance(batch, EventBatch):
            names.add(batch.kind, batch.events)
        if isinstance(batch, EventBatch | FlowBatch):
            seen.update(batch)
    return graded(found[0]) if (found := measured_channels(seen, names)) else pl.DataFrame()


def case_of(capture: LabelledCapture, channels: pl.DataFrame) -> Case:
    def among(side: str, addresses: Sequence[str]) -> pl.Series:
        return format_addresses(channels[f"{side}_high"], channels[f"{side}_low"]).is_in(addresses)

    if not capture.infected or channels.is_empty():
        return Case(capture, channels, channels)
    channels = channels.filter(among("client", capture.hosts)) if capture.hosts else channels
    listed = channels.filter(among("server", capture.peers), swept=0) if capture.peers else channels
    return Case(capture, channels, listed)
