"""How much a host sent to a listed name. A lookup or a handshake has no size, but the connections to its name have."""

import polars as pl

from threatsift.detectors.intel import lookups
from threatsift.detectors.intel.contacts import HOST
from threatsift.records.indicators import Indicators
from threatsift.tables.grouping import filter_rows
from threatsift.tables.records import or_zero
from threatsift.tables.table import Rows
from threatsift.tables.windows import Window
from threatsift.traffic.flows.roles import turn_to_client
from threatsift.traffic.name_index import name_connections

col = pl.col
_ROUTE = ("src_high", "src_low", "dst_high", "dst_low", "dst_port")
# A connection may be logged long before or after the event that names it, so all are kept. None makes an alert.
TABLE = Rows(
    what="intel's connections",
    group=_ROUTE,
    host="src_low",
    time="end_us",
    worth=(col("sent") + col("received") + 1).log(2),
    matters=False,
)


def extract_connections(flows: pl.DataFrame) -> pl.DataFrame:
    """Return the connections that our hosts made, with the bytes each way."""
    flows = turn_to_client(flows)
    columns = {
        "end_us": flows["start_us"].to_numpy() + or_zero(flows["duration_us"]),
        "sent": or_zero(flows["src_bytes"]),
        "received": or_zero(flows["dst_bytes"]),
    }
    rows = pl.DataFrame(flows[*_ROUTE, "src_port", "start_us"].to_dict() | columns)
    return filter_rows(rows, flows["src_is_local"].to_numpy() & (columns["sent"] + columns["received"] > 0))


def add_volumes(contacts: pl.DataFrame, window: Window, indicators: Indicators) -> pl.DataFrame:
    """Give the first contact of each host with each listed name the bytes and the end of its connections."""
    hosts = contacts.filter(kind="domain")["host_low"].unique()
    parts = [_total_volumes(part, hosts, indicators) for part in window.split_by_host()] if len(hosts) else []
    parts = [part for part in parts if part.height]
    if not parts:
        return contacts
    keys = (*HOST, "indicator", "list")
    rows = contacts.join(pl.concat(parts), keys, "left", suffix="_of_name")
    is_first = pl.struct(keys).is_first_distinct()
    return rows.with_columns(
        *(col(way) + col(f"{way}_of_name").fill_null(0) * is_first for way in ("sent", "received")),
        last_us=pl.max_horizontal("last_us", "end_us"),
    ).select(contacts.columns)


def _total_volumes(window: Window, hosts: pl.Series, indicators: Indicators) -> pl.DataFrame:
    rows = window["transfers"]
    rows = rows.filter(col("src_low").is_in(hosts.implode())) if rows.height else rows
    if rows.is_empty():
        return rows
    rows = lookups.match_names(name_connections(rows, window), "name", indicators)
    by_indicator = rows.group_by("indicator", "list", host_high="src_high", host_low="src_low")
    return by_indicator.agg(col("sent", "received").sum(), col("end_us").max())
