"""What `c2` keeps of a timeline. Training and scoring both fill its tables through here."""

from collections.abc import Mapping, Sequence

import polars as pl

from threatsift._util.times import MINUTE_US, WEEK_US
from threatsift.detectors.c2.evidence import handshakes, requests
from threatsift.detectors.c2.evidence.connections import AS_ROUTE, CLIENT, ENDPOINTS, SERVER, extract_connections
from threatsift.detectors.c2.evidence.lookups import extract_rare_lookups
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.tables.factorize import Combination
from threatsift.tables.table import Rows, Table, Totals
from threatsift.tables.table_set import TableSet
from threatsift.traffic.events import EXECUTABLE, NO_SUCH_NAME
from threatsift.traffic.name_index import normalize_name

col = pl.col
_NAMED_ROUTE = (*CLIENT, *SERVER, "port", "name")
_OF_LOOKUPS = {
    "answers": col("response_code").is_not_null(),
    "no_such_name": col("response_code") == NO_SUCH_NAME,
}


def _declare_totals(what: str, keys: Sequence[str], columns: Mapping[str, Combination]) -> Totals:
    return Totals(what=f"c2's {what}", keys=keys, columns=columns, host="client_low")


TABLES: dict[str, Table] = {
    "connections": Rows(
        what="c2's connections", group=ENDPOINTS, cap=1_000_000, host="client_low", time="start_us", seconds="seconds"
    ),
    "asked": Rows(what="c2's lookups of rare names", group=ENDPOINTS, cap=400_000, host="client_low", time="start_us"),
    "requests": _declare_totals("requests", _NAMED_ROUTE, requests.TOTALS),
    "handshakes": _declare_totals("handshakes", (*_NAMED_ROUTE, "certificate"), handshakes.TOTALS),
    "lookups": _declare_totals("lookups", (*CLIENT, *SERVER), dict.fromkeys(_OF_LOOKUPS, "sum")),
    "downloads": _declare_totals("downloads", (*CLIENT, "minute"), {}),
    # Zeek describes each certificate only once a day, in a log of its own.
    "certificates": Totals(
        what="c2's certificates",
        keys=("certificate",),
        columns=handshakes.CERTIFICATE_TOTALS,
        lasts_us=WEEK_US,
        is_timeless=True,
    ),
}


def record_batch(evidence: TableSet, batch: FlowBatch | EventBatch) -> None:
    """Add a batch that the driver has prepared."""
    if isinstance(batch, FlowBatch):
        evidence.add("connections", extract_connections(batch.flows, batch.clock_step_us))
        return
    events = batch.events.rename(AS_ROUTE, strict=False)
    if batch.kind == "http":
        evidence.add("requests", requests.add_traits(events.drop_nulls("method"), normalize_name(col("host"))))
        programs = events.filter(col("response_type") == EXECUTABLE)
        evidence.add("downloads", programs.with_columns(minute=col("time_us") // MINUTE_US))
    elif batch.kind == "tls":
        evidence.add("handshakes", handshakes.add_traits(events, normalize_name(col("server_name"))))
    elif batch.kind == "certificates":
        evidence.add("certificates", handshakes.add_certificate_traits(events))
    elif batch.kind == "dns":
        evidence.add(
            "lookups", events.with_columns(**{name: test.cast(pl.Int64) for name, test in _OF_LOOKUPS.items()})
        )
        if "stands_in" in events:
            evidence.add("asked", extract_rare_lookups(batch.events))
