"""From a batch of flows or events to its contacts: a row for each record and each indicator that it meets."""

from collections.abc import Iterator

import polars as pl

from threatsift.detectors.intel import lookups
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.records.indicators import Indicators
from threatsift.traffic.addresses import format_addresses
from threatsift.traffic.packets.schema import RST, SYN, TCP, UDP

col, lit = pl.col, pl.lit
_ENDS = {"src": "dst", "dst": "src"}
_LONGEST_TEXT = 300
_IS_INBOUND = col("dst_is_local") & ~col("src_is_local")
# A redirect is no success, since a server that moves everyone to HTTPS gives one to every scanner.
_SUCCESSES = {"ssh": (col("auth_success"), "logged in"), "http": (col("status").is_between(200, 299), "responded")}


def find_contacts(batch: FlowBatch | EventBatch, indicators: Indicators) -> Iterator[pl.DataFrame]:
    """Match the addresses of a batch's records, and then the names, URLs and fingerprints in them."""
    rows = batch.flows if isinstance(batch, FlowBatch) else batch.events
    if batch.kind == "downloads":
        yield from _match_downloads(rows, indicators)
        return
    if isinstance(batch, EventBatch) and batch.is_from_server:
        # Zero, which no indicator matches, stands for the server that the log does not name.
        rows = rows.with_columns(col("dst_high", "dst_low").fill_null(0), dst_is_local=True)
    has_addresses = not indicators.kinds.isdisjoint(("address", "network"))
    for side in _ENDS if has_addresses else ():
        found = lookups.match_addresses(rows, side, indicators, col(f"{side}_port"), col(f"{side}_is_local"))
        if found.height:
            if batch.kind == "http" and side == "src":
                found = found.with_columns(seen=pl.concat_str("method", "uri", separator=" "))
            yield _classify_flows(found, side) if batch.kind == "flows" else _classify_events(found, side, batch.kind)
    for found, contact in _match_content(rows, batch.kind, indicators, has_addresses):
        if found.height:
            how = pl.when(_IS_INBOUND).then(lit("visited")).otherwise(lit(contact))
            yield _make_contacts(found, how, host_is_src=~_IS_INBOUND)


def _match_downloads(files: pl.DataFrame, indicators: Indicators) -> Iterator[pl.DataFrame]:
    """Match the hashes of files. Their addresses and URLs are matched in the flows and the requests."""
    if "sha256" in indicators.kinds:
        found = lookups.match_fingerprints(files, "sha256", indicators).with_columns(seen=pl.coalesce("url", "name"))
        if found.height:
            yield _make_contacts(found, lit("downloaded"), host_is_src=lit(True))


def _match_content(
    events: pl.DataFrame, kind: str, indicators: Indicators, has_addresses: bool
) -> Iterator[tuple[pl.DataFrame, str]]:
    kinds = indicators.kinds
    if kind == "flows":
        if "domain" in kinds and "name" in events:
            named = lookups.match_names(events.drop_nulls("name"), "name", indicators)
            named = named.with_columns(time_us="start_us", sent="src_bytes", received="dst_bytes")
            is_unanswered = col("bwd_packets").eq_missing(0)
            yield named.filter(is_unanswered), "tried"
            yield named.filter(~is_unanswered), "connected"
    elif kind == "dns":
        answers = events.explode("answers").drop_nulls("answers")
        if "domain" in kinds:
            asked = lookups.match_names(events, "query", indicators)
            yield asked, "looked up"
            aliases = lookups.match_names(answers, "answers", indicators).join(asked, ["query", "indicator"], "anti")
            yield aliases.with_columns(seen=col("query").fill_null(col("seen"))), "resolved"
        if has_addresses:
            # An answer has no port, so an entry that names one is left to the connection.
            found = lookups.match_written_addresses(answers, "answers", indicators, lit(0))
            yield found.with_columns(seen=col("query").fill_null(col("seen"))), "resolved"
    elif kind == "http":
        requests = _add_urls(events.filter(col("method").is_not_null() | col("uri").is_not_null()))
        if "domain" in kinds:
            yield lookups.match_names(requests, "host", indicators).with_columns(seen="url"), "requested"
        if "url" in kinds:
            yield lookups.match_urls(requests, "url", indicators), "requested"
        if has_addresses:
            # Through a proxy, the listed address is only in the request.
            port = col("url").str.extract(r"^\w+://[^/]*:([0-9]+)(?:/|$)").cast(pl.UInt16, strict=False).fill_null(80)
            yield (
                lookups.match_written_addresses(requests, "host", indicators, port).with_columns(seen="url"),
                "requested",
            )
    elif kind == "tls":
        if "domain" in kinds:
            yield lookups.match_names(events, "server_name", indicators), "greeted"
        if "url" in kinds:
            sites = events.with_columns(url=pl.format("https://{}:{}/", "server_name", col("dst_port").fill_null(443)))
            yield lookups.match_urls(sites, "url", indicators).with_columns(seen="server_name"), "greeted"
        for name in sorted(kinds & {"ja3", "ja4"}):
            yield lookups.match_fingerprints(events, name, indicators).with_columns(seen="server_name"), "resembled"


def _add_urls(requests: pl.DataFrame) -> pl.DataFrame:
    uri, port = col("uri").fill_null("/"), col("dst_port").fill_null(80)
    server = format_addresses(requests["dst_high"].fill_null(0), requests["dst_low"].fill_null(0))
    host = col("host").replace("", None).fill_null(server)
    host = pl.when(host.str.contains(r"^[^\[]*:")).then("[" + host + "]").otherwise(host)
    direct = "http://" + host + pl.when(port == 80).then(lit("")).otherwise(":" + port.cast(pl.String)) + uri
    url = pl.when(col("method") == "CONNECT").then("https://" + uri).when(uri.str.starts_with("/")).then(direct)
    return requests.with_columns(url=url.when(uri.str.contains("://")).then(uri).otherwise("http://" + host + "/"))


def _classify_flows(flows: pl.DataFrame, listed: str) -> pl.DataFrame:
    is_tcp, flags, answer_flags = col("protocol") == TCP, col("fwd_tcp_flags").fill_null(0), col("bwd_tcp_flags")
    sent, received = col("src_bytes"), col("dst_bytes")
    has_ports = col("protocol").is_in([TCP, UDP])
    is_silent = (col("bwd_packets") == 0) | (col("bwd_packets").is_null() & (received == 0))
    is_refused = is_tcp & (answer_flags & (RST | SYN) == RST) & (received.fill_null(0) == 0)
    unanswered = (is_silent | is_refused).fill_null(False)
    is_reversed = col("src_is_server")
    listed_is_client = is_reversed if listed == "dst" else ~is_reversed
    reply = sent if listed == "dst" else received
    is_stray = unanswered & (~has_ports | (is_tcp & (flags > 0) & (flags & SYN == 0) & (sent.fill_null(0) == 0)))
    # Backscatter and reflected packets look like a server's answers, to a host that sent nothing.
    is_unasked = unanswered & (listed == "src")
    how = (
        pl.when(is_unasked)
        .then(lit("knocked"))
        .when(is_stray)
        .then(lit("stray"))
        .when(listed_is_client)
        .then(pl.when(has_ports, (reply > 0).fill_null(True)).then(lit("served")).otherwise(lit("knocked")))
        .when(unanswered)
        .then(lit("tried"))
        .otherwise(lit("connected"))
    )
    flows = flows.with_columns(
        how=how,
        time_us="start_us",
        dst_port=pl.when(is_reversed).then("src_port").otherwise("dst_port"),
        sent=sent,
        received=received,
    )
    return _assign_host(flows, col("how"), listed)


def _classify_events(events: pl.DataFrame, listed: str, kind: str) -> pl.DataFrame:
    if kind == "alerts":
        how = lit("flagged" if listed == "dst" else "knocked")
    elif listed == "dst":
        how = lit("addressed")
    else:
        succeeded, contact = _SUCCESSES.get(kind, (lit(False), ""))
        how = pl.when(succeeded).then(lit(contact)).otherwise(lit("visited"))
    return _assign_host(events, how, listed)


def _assign_host(rows: pl.DataFrame, how: pl.Expr, listed: str) -> pl.DataFrame:
    """Take the end that is not listed for the host, unless the listed one is the only end of ours."""
    is_own = col(f"{listed}_is_local") & ~col(f"{_ENDS[listed]}_is_local")
    how = pl.when(is_own).then(lit("own")).otherwise(how)
    return _make_contacts(rows, how, host_is_src=is_own if listed == "src" else ~is_own)


def _make_contacts(rows: pl.DataFrame, how: pl.Expr, host_is_src: pl.Expr) -> pl.DataFrame:
    def choose(if_src: str, if_dst: str) -> pl.Expr:
        return pl.when(host_is_src).then(if_src).otherwise(if_dst)

    if "sent" not in rows:
        rows = rows.with_columns(sent=lit(0, pl.Int64), received=lit(0, pl.Int64))
    return rows.select(
        "time_us",
        "indicator",
        "list",
        "uid",
        "source",
        # A row from the history stands for an hour's records.
        *(("count", "last_us") if "count" in rows else ()),
        col("label", "seen").str.head(_LONGEST_TEXT),
        col("kind").cast(pl.String),
        how=how,
        **{f"host_{half}": choose(f"src_{half}", f"dst_{half}") for half in ("high", "low")},
        **{f"peer_{half}": choose(f"dst_{half}", f"src_{half}") for half in ("high", "low")},
        peer_is_local=choose("dst_is_local", "src_is_local"),
        service=col("dst_port").cast(pl.Int32) * 256 + col("protocol"),
        sent=choose("sent", "received").fill_null(0),
        received=choose("received", "sent").fill_null(0),
    ).drop_nulls("host_low")
