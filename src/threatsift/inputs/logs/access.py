"""A web server's access log as HTTP events. Their server address is null, by which detectors know them."""

from collections.abc import Iterator

import polars as pl

from threatsift.inputs.interface import Reader
from threatsift.inputs.logs.fields import asked_host, number, text, text_or_empty
from threatsift.inputs.tables.interface import Table
from threatsift.inputs.tables.times import TimeReader
from threatsift.records.batches import Batch, EventBatch
from threatsift.records.needs import Needs, Offer
from threatsift.records.settings import Settings
from threatsift.traffic.addresses import parse_addresses
from threatsift.traffic.events import in_schema
from threatsift.traffic.packets.schema import LATEST_TIME_US, TCP

col = pl.col
# X-Forwarded-For is left out, since any client can write it.
_SPELLINGS = {
    "client": "remote_addr remote_ip client_ip remote_host client_addr request.remote_ip remote client ip",
    "time": "time_iso8601 time_local msec timestamp time ts datetime date",
    "request": "request request_line",
    "method": "request_method method http_method verb",
    "uri": "request_uri uri url path request_path",
    "query": "args query_string query",
    "status": "status status_code response_status response_code response",
    "host": "host http_host vhost server_name virtual_host request_host",
    "bytes": "body_bytes_sent bytes_sent bytes size response_size",
    "referrer": "http_referer http_referrer referer referrer",
    "agent": "http_user_agent user_agent agent request.headers.user_agent",
}
_REQUEST_LINE = r"^([A-Za-z_-]+) (.+?)(?: HTTP/([\d.]+))?$"
_LOCAL_TIME = "%d/%b/%Y:%H:%M:%S %z"


class AccessLog(Reader):
    kinds = ("http",)
    table: Table

    def __init__(self, table: Table, settings: Settings) -> None:
        self.table, self.format, self._columns = table, f"access-{table.container}", _columns(table)
        self._times = TimeReader(settings.date_order, None, settings.timezone)

    @staticmethod
    def fits(table: Table) -> bool:
        roles = _columns(table).keys()
        return roles >= {"client", "time", "status"} and ("request" in roles or roles >= {"method", "uri"})

    def offer(self) -> Offer:
        return Offer(self.format, self.kinds, views=("access",))

    def read(self, needs: Needs) -> Iterator[Batch]:
        counts = self.table.counts
        for frame in self.table.frames(list(dict.fromkeys(self._columns.values()))):
            cells = {role: frame[name].cast(pl.String) for role, name in self._columns.items()}
            rows = pl.DataFrame(cells).with_columns(
                pl.lit(None, pl.String).alias(role) for role in _SPELLINGS if role not in cells
            )
            high, low = parse_addresses(rows["client"])
            rows = rows.with_columns(src_high=high, src_low=low, time_us=self._read_times(rows["time"]))
            if (unreadable := low.is_null() | rows["time_us"].is_null()).any():
                first = unreadable.arg_true()[0]
                lacks = "time" if rows["time_us"][first] is None else "client address (host names are not looked up)"
                damage = f"record {counts.records - frame.height + first + 1:,} has no readable {lacks}"
                counts.skip("unreadable row", int(unreadable.sum()), damage)
            if (rows := rows.filter(~unreadable)).height:
                yield EventBatch("http", in_schema("http", _events(rows)))

    def _read_times(self, cells: pl.Series) -> pl.Series:
        cells = cells.str.strip_chars("[] ")
        times = cells.str.to_datetime(_LOCAL_TIME, time_unit="us", strict=False).dt.epoch("us")
        if times.has_nulls():
            others = cells.set(times.is_not_null(), None).str.replace(r"^(\d+/\w+/\d{4}):", "$1 ")
            times = times.fill_null(self._times.read(others))
        return times.set(~times.is_between(0, LATEST_TIME_US).fill_null(True), None)


def _columns(table: Table) -> dict[str, str]:
    found = {
        role: table.find(*names.split(), *(f"request.{name}" for name in names.split()))
        for role, names in _SPELLINGS.items()
    }
    return {role: name for role, name in found.items() if name}


def _events(rows: pl.DataFrame) -> pl.DataFrame:
    line = col("request").str.extract_groups(_REQUEST_LINE).struct.rename_fields(["verb", "target", "version"])
    query = pl.when(~col("uri").str.contains("?", literal=True), text("query") != "").then(
        "?" + col("query").str.strip_prefix("?")
    )
    lazy = rows.lazy().with_columns(line=line).unnest("line")
    lazy = lazy.with_columns(
        method=text("verb", "method").replace("", None),
        uri=pl.coalesce("target", text("uri") + query.fill_null(""), text("request")),
    )
    has_request = col("method").is_not_null()
    # The site is the server's own, even where the request line asks it to be a proxy.
    return lazy.with_columns(
        host=asked_host(pl.lit(""), pl.lit(""), text("host").replace("_", None)),
        protocol=TCP,
        status=number("status", pl.UInt16),
        response_bytes=number("bytes"),
        user_agent=text_or_empty("agent", has_request),
        referrer=text_or_empty("referrer", has_request),
    ).collect()
