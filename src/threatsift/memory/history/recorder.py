"""One timeline's own copy of its batches, on their way into the history."""

from collections.abc import Sequence

import polars as pl

from threatsift.memory.history.extracting import TABLE_OF_KIND, extract_records
from threatsift.memory.history.writer import HistoryWriter
from threatsift.records.batches import Batch, EventBatch, FlowBatch
from threatsift.records.needs import Needs, Offer
from threatsift.tables.table import WEEK_US, Rows
from threatsift.tables.table_set import TableSet
from threatsift.tables.windows import Window
from threatsift.traffic.name_index import name_connections

col = pl.col
_WAITING = {"connections": Rows(what="the connections for the history", group=("host_low",), cap=1_000_000)}


class Recorder:
    """Events go to the writer at once. Connections wait for `flush`, since their names may come from a later log."""

    def __init__(self, writer: HistoryWriter) -> None:
        self._writer = writer
        self._waiting = TableSet(_WAITING, dropped=writer.left_out)

    def prepare(self, offer: Offer) -> Needs:
        """Say what the history needs of an input, whichever detectors run."""
        return Needs.of(*filter(offer.gives, TABLE_OF_KIND))

    def add(self, batch: Batch, sources: Sequence[str]) -> None:
        """Take in a prepared batch. `sources` are the names of the numbers in its `source` column."""
        if not (isinstance(batch, FlowBatch | EventBatch) and batch.kind in TABLE_OF_KIND and len(batch)):
            return
        if isinstance(batch, FlowBatch):
            self._waiting.add("connections", extract_records(batch))
        else:
            self._writer.add(TABLE_OF_KIND[batch.kind], extract_records(batch), sources)

    def flush(self, names: TableSet, sources: Sequence[str]) -> None:
        """Name the connections that have been waiting, and give them to the writer."""
        waiting, self._waiting = self._waiting, TableSet(_WAITING, dropped=self._writer.left_out)
        for connections in waiting.read("connections"):
            self._writer.add("contacts", _add_names(connections.rechunk(), names), sources)


def _add_names(connections: pl.DataFrame, names: TableSet) -> pl.DataFrame:
    """Give each outbound connection the name that the detectors give it."""
    asked = (
        connections.with_row_index()
        .filter(~col("is_inbound"), col("port") != 53)
        .select(
            "index", "end_us", start_us="time_us", src_port="client_port", dst_port="port",
            src_high="host_high", src_low="host_low", dst_high="peer_high", dst_low="peer_low",
        )
    )  # fmt: skip
    found = pl.repeat(None, connections.height, dtype=pl.String, eager=True)
    if asked.height and names.hours:
        span_us = int(asked["start_us"].to_numpy().min()) - WEEK_US, int(asked["end_us"].to_numpy().max()) + WEEK_US
        named = name_connections(asked, Window([names], span_us))
        found.scatter(named["index"], named["name"])
    return connections.drop("client_port", "end_us").with_columns(name=found)
