"""What the DNS, HTTP and TLS events say of each channel."""

import polars as pl

from threatsift.detectors.c2.evidence import handshakes, requests
from threatsift.detectors.c2.evidence.connections import AS_ROUTE, CLIENT, SERVER
from threatsift.detectors.c2.services import DNS
from threatsift.tables.windows import Window

col = pl.col
_ROUTE = (*CLIENT, *SERVER, "port")
_TEXTS = ("request", "user_agent", "subject", "ja3", "ja4")
_NUMBERS = (
    "requests", *requests.TRAITS, "hellos", "nameless", *handshakes.CERTIFICATE_TRAITS, "queries", "answers",
    "no_such_name", "host_no_such_name", "host_answers",
)  # fmt: skip


def list_request_times(routes: pl.DataFrame, window: Window) -> pl.DataFrame:
    """Return the `channel` and `start_us` of each request that is not the first on its connection."""
    if window["client_names"].is_empty():
        return pl.DataFrame(schema={"channel": pl.UInt64, "start_us": pl.Int64})
    events = window["client_names"].rename(AS_ROUTE).select(*_ROUTE, "client_port", "time_us", "name").sort("time_us")
    # A proxy's log has no client port, and gives each request a connection of its own.
    is_later = ~pl.struct(*_ROUTE, "client_port").hash().is_first_distinct() & col("client_port").ne_missing(0)
    events = events.filter(is_later)
    return _assign_to_channels(events, _list_routes(routes)).select("channel", start_us="time_us")


def add_events(channels: pl.DataFrame, routes: pl.DataFrame, window: Window) -> pl.DataFrame:
    """Add the totals of each channel's events. Counts are 0, and texts null, where there was no such event."""
    if window["requests"].height or window["handshakes"].height:
        routes = _list_routes(routes)
    if window["requests"].height:
        rows = _assign_to_channels(window["requests"], routes).group_by("channel")
        summary = rows.agg(col(*requests.TRAITS).sum(), col("request", "user_agent").max(), requests=col("count").sum())
        channels = channels.join(summary, "channel", "left", maintain_order="left")
    if window["handshakes"].height:
        rows = _assign_to_channels(_add_certificates(window), routes).group_by("channel")
        summary = rows.agg(getattr(col(name), how)() for name, how in handshakes.TOTALS.items())
        channels = channels.join(summary, "channel", "left", maintain_order="left")
    if window["lookups"].height:
        channels = _add_lookups(channels, window["lookups"])
    channels = _add_programs(channels, window["programs"])
    channels = _add_downloads(channels, window["downloads"])
    return channels.with_columns(
        *(col(name).cast(pl.Int64).fill_null(0) if name in channels else pl.lit(0).alias(name) for name in _NUMBERS),
        *(pl.lit(None, pl.String).alias(name) for name in _TEXTS if name not in channels),
    )


def _list_routes(routes: pl.DataFrame) -> pl.DataFrame:
    return routes.group_by("channel", *_ROUTE, "name").agg(col("by_proxy").max())


def _assign_to_channels(events: pl.DataFrame, routes: pl.DataFrame) -> pl.DataFrame:
    """Add the `channel`. An event without a name is of every channel on its route, unless that leads to a proxy."""
    ids = ("channel", *_ROUTE)
    named = events.join(routes.select(*ids, "name"), [*_ROUTE, "name"])
    direct = routes.filter(~col("by_proxy") | col("name").is_null()).select(ids).unique()
    return pl.concat([named, events.filter(col("name").is_null()).join(direct, _ROUTE)])


def _add_certificates(window: Window) -> pl.DataFrame:
    """Return the handshakes, with what a log of certificates says of those that they refer to."""
    if window["certificates"].is_empty():
        return window["handshakes"]
    facts = window["certificates"].select("certificate", *handshakes.CERTIFICATE_TOTALS)
    return window["handshakes"].update(facts, on="certificate")


def _add_lookups(channels: pl.DataFrame, lookups: pl.DataFrame) -> pl.DataFrame:
    of_hosts = lookups.group_by(CLIENT).agg(col("answers", "no_such_name").sum().name.prefix("host_"))
    of_resolvers = lookups.select(*CLIENT, *SERVER, "queries", "answers", "no_such_name", port=pl.lit(DNS, pl.UInt16))
    channels = channels.join(of_hosts, CLIENT, "left", maintain_order="left")
    return channels.join(of_resolvers, _ROUTE, "left", maintain_order="left")


def _add_programs(channels: pl.DataFrame, programs: pl.DataFrame) -> pl.DataFrame:
    """Add the program that used each channel's server most, where an endpoint's log names it."""
    if programs.is_empty():
        return channels.with_columns(program=pl.lit(None, pl.String))
    busiest = programs.rename(AS_ROUTE, strict=False).sort("count", "program").unique(_ROUTE, keep="last")
    return channels.join(busiest[*_ROUTE, "program"], _ROUTE, "left", maintain_order="left")


def _add_downloads(channels: pl.DataFrame, downloads: pl.DataFrame) -> pl.DataFrame:
    """Add how long before a channel began its host last downloaded a program."""
    if downloads.is_empty():
        return channels.with_columns(since_download_s=pl.lit(None, pl.Float64))
    times = downloads.select(*CLIENT, download_us="first_us").sort("download_us")
    channels = channels.sort("first_us").join_asof(
        times, left_on="first_us", right_on="download_us", by=CLIENT, check_sortedness=False
    )
    return channels.with_columns(since_download_s=(col("first_us") - col("download_us")) / 1e6).drop("download_us")
