"""One timeline's own copy of its batches, on their way into the history."""

from collections.abc import Sequence

from threatsift.memory.history.extracting import TABLE_OF_KIND, extract_records
from threatsift.memory.history.naming import Namer
from threatsift.memory.history.writer import HistoryWriter
from threatsift.records.batches import Batch, EventBatch, FlowBatch
from threatsift.records.needs import Needs, Offer
from threatsift.tables.grouping import filter_rows
from threatsift.tables.table import Rows
from threatsift.tables.table_set import TableSet

_DNS_PORT = 53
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
        records = extract_records(batch)
        if isinstance(batch, FlowBatch):
            may_have_name = ~records["is_inbound"].to_numpy() & (records["port"].to_numpy() != _DNS_PORT)
            lacks_name = may_have_name & records["name"].is_null().to_numpy()
            self._waiting.add("connections", filter_rows(records, lacks_name))
            records = filter_rows(records, ~lacks_name)
        self._writer.add(TABLE_OF_KIND[batch.kind], records, sources)

    def flush(self, names: TableSet, sources: Sequence[str]) -> None:
        """Name the connections that have been waiting, and give them to the writer."""
        waiting, self._waiting = self._waiting, TableSet(_WAITING, dropped=self._writer.left_out)
        namer = Namer(names)
        for connections in waiting.read("connections"):
            connections = connections.rechunk()
            self._writer.add("contacts", connections.with_columns(namer.find_names(connections)), sources)
        self._writer.commit_if_large()
