"""All that `c2` keeps of a timeline. Training and scoring both fill it through here."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from threatsift.detectors.c2 import handshakes, requests
from threatsift.detectors.c2.channel_table import ChannelTable
from threatsift.detectors.c2.connections import AS_FLOW, AS_ROUTE, CLIENT, SERVER, connections
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.tables.bounded import Summary
from threatsift.tables.grouping import Combination
from threatsift.traffic.events import EXECUTABLE, NO_SUCH_NAME
from threatsift.traffic.name_index import NameIndex, host_name

col = pl.col
# The most routes or rows of a summary, and the most connections.
_LIMITS, _LIVE_LIMITS = (500_000, 3_000_000), (100_000, 400_000)
_NAMED_ROUTE = (*CLIENT, *SERVER, "port", "name")
_MINUTE_US = 60_000_000


class Observations:
    def __init__(self, inside: Sequence[str] = (), is_live: bool = False, dropped: Counter[str] | None = None) -> None:
        self.inside = inside
        # The kinds of batch that came, and "sizes" once a flow had a count of bytes.
        self.kinds: set[str] = set()
        dropped = Counter() if dropped is None else dropped
        most_rows, most_connections = _LIVE_LIMITS if is_live else _LIMITS
        self.routes = ChannelTable(most_rows, most_connections, dropped)

        def summary(keys: Sequence[str], columns: dict[str, Combination]) -> Summary:
            return Summary(keys, columns, most_rows, dropped, "summaries were dropped because c2's table was full")

        self.summaries = {
            "requests": summary(_NAMED_ROUTE, requests.SUMMARISED),
            "handshakes": summary((*_NAMED_ROUTE, "certificate"), handshakes.SUMMARISED),
            "certificates": summary(["certificate"], handshakes.CERTIFICATE_SUMMARISED),
            "lookups": summary([*CLIENT, *SERVER], {"queries": "sum", "answers": "sum", "no_such_name": "sum"}),
            "downloads": summary([*CLIENT, "minute"], {}),
        }

    def update(self, batch: FlowBatch | EventBatch) -> None:
        self.kinds.add(batch.kind)
        if isinstance(batch, FlowBatch):
            self.routes.add(connections(batch.flows, self.inside, batch.clock_step_us))
            if any(batch.flows[name].count() for name in ("fwd_payload_bytes", "fwd_ip_bytes")):
                self.kinds.add("sizes")
            return
        events = batch.events.rename(AS_ROUTE, strict=False)
        if batch.kind == "http":
            self.summaries["requests"].count(requests.traits(events.drop_nulls("method"), host_name(col("host"))))
            programs = events.filter(col("response_type") == EXECUTABLE)
            self.summaries["downloads"].count(programs.with_columns(minute=col("time_us") // _MINUTE_US))
        elif batch.kind == "tls":
            self.summaries["handshakes"].count(handshakes.traits(events, host_name(col("server_name"))))
        elif batch.kind == "certificates":
            self.summaries["certificates"].count(handshakes.certificate_traits(events))
        else:
            code = col("response_code")
            counts = {"queries": col("is_query"), "answers": code.is_not_null(), "no_such_name": code == NO_SUCH_NAME}
            self.summaries["lookups"].count(events.with_columns(**{k: v.cast(pl.Int64) for k, v in counts.items()}))

    def forget(self, before_us: int, names: NameIndex) -> None:
        self.routes.forget(before_us)
        in_use = self.routes.settled()[0].rename(AS_FLOW, strict=False) if self.routes else pl.DataFrame()
        names.forget(before_us, in_use)
        for name, table in self.summaries.items():
            if name != "certificates":  # Zeek logs each one only once a day
                table.forget(before_us)

    def tables(self) -> dict[str, pl.DataFrame]:
        tables = {name: table.settled() for name, table in self.summaries.items() if table}
        return tables | (dict(zip(("totals", "latest"), self.routes.settled(), strict=True)) if self.routes else {})

    def merge(self, tables: dict[str, pl.DataFrame]) -> None:
        if "totals" in tables:
            self.routes.merge(tables["totals"], tables["latest"])
        for name in self.summaries.keys() & tables.keys():
            self.summaries[name].add(tables[name])
