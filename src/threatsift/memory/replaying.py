"""Turning the rows that may match a list of indicators back into batches, for the detector that reads such lists.

`seen` has each distinct address, name, DNS answer and fingerprint of a day. Those are matched first, loosely, so that
only the days and rows that have one are read. A row stays one record, and carries its `count` and `last_us`.
"""

from collections.abc import Iterator, Mapping

import polars as pl

from threatsift.memory.history.catalog import Catalog
from threatsift.memory.history.layout import PEER
from threatsift.memory.history.parts import explain_damage, scan_parts
from threatsift.memory.machines import read_machines
from threatsift.memory.search import Search, group_days
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.records.indicators import Indicators
from threatsift.records.needs import EventKind
from threatsift.tables.table import DAY_US
from threatsift.traffic import events
from threatsift.traffic.addresses import parse_addresses
from threatsift.traffic.flows import schema as flows
from threatsift.traffic.packets.schema import SYN, TCP

col, lit, when = pl.col, pl.lit, pl.when
_EVENT_KINDS: dict[str, EventKind] = {"lookups": "dns", "requests": "http", "tls": "tls", "downloads": "downloads"}
_SEEN_AT_ONCE = 2_000_000
_CLIENT_PORT = 65_535


def replay_candidates(catalog: Catalog, search: Search, indicators: Indicators) -> Iterator[FlowBatch | EventBatch]:
    """Yield batches that hold at least every row of the search that meets an indicator."""
    sites = indicators.entries.filter(kind="url")["key"].str.extract(r"^\[?([^/]*?)\]?(?::\d+)?/").unique()
    hosts: set[int] = set()
    with explain_damage(catalog):
        for days in group_days(search.find_parts(catalog, "seen"), _SEEN_AT_ONCE):
            parts = [part for part in search.find_parts(catalog, "seen") if part.day in days]
            found = _find_listed(scan_parts(catalog, "seen", parts), indicators, sites)
            for table in ("contacts", *_EVENT_KINDS):
                days_with_match, is_candidate = _choose_rows(table, found)
                parts = [part for part in search.find_parts(catalog, table) if part.day in days_with_match]
                rows = scan_parts(catalog, table, parts, is_candidate, search.match_hosts_and_peers())
                candidates = rows.filter(search.match_times(), ~col("is_overflow")).collect()
                hosts.update(candidates["host_low"].unique())
                yield from _make_batches(table, candidates)
        if hosts:
            yield _make_leases(
                read_machines(catalog, col("host_low").is_in(pl.Series(list(hosts), dtype=pl.UInt64).implode()))
            )


def _find_listed(seen: pl.LazyFrame, indicators: Indicators, sites: pl.Series) -> dict[str, pl.DataFrame]:
    """Return, by the column in which they are to be found, the listed values and their days."""
    seen = seen.filter(col("kind") != "site").with_columns(day=col("first_us") // DAY_US)
    values = seen.group_by("kind", "name", *PEER).agg(col("day").unique()).collect()
    addresses, texts = values.filter(col("name").is_null()), values.drop_nulls("name")
    site_addresses = parse_addresses(sites.filter(sites.str.contains(r"^[\d.]+$|:")))[1]
    is_listed = _are_listed_addresses(addresses["peer_high"], addresses["peer_low"], indicators) | addresses[
        "peer_low"
    ].is_in(site_addresses.implode())
    names = texts.filter(kind="name")
    answers = (
        texts.filter(kind="answer").with_columns(word=col("name").str.to_lowercase().str.split(" ")).explode("word")
    )
    prints = texts.filter(kind="fingerprint")
    keys = prints["name"].str.to_lowercase()
    return {
        "address": addresses.filter(is_listed),
        "name": names.filter(_are_listed_texts(names["name"], indicators) | names["name"].is_in(sites.implode())),
        "answers": answers.filter(_are_listed_texts(answers["word"].str.strip_suffix("."), indicators)),
        "fingerprint": prints[pl.concat([indicators.texts(keys, kind)["at"] for kind in ("ja3", "ja4", "sha256")])],
    }


def _are_listed_addresses(high: pl.Series, low: pl.Series, indicators: Indicators) -> pl.Series:
    return pl.zeros(len(low), pl.Boolean, eager=True).scatter(indicators.addresses(high, low)["at"].unique(), True)


def _are_listed_texts(texts: pl.Series, indicators: Indicators) -> pl.Series:
    """Tell which texts are a listed address, a listed domain or a name below one."""
    rest = texts.to_frame("text").with_row_index("row")
    written = rest.filter(col("text").str.contains(r"^[\d.]+$|:"))
    high, low = (half.fill_null(0) for half in parse_addresses(written["text"]))
    rows = [written["row"].filter(_are_listed_addresses(high, low, indicators))]
    rest = rest.filter(~col("row").is_in(written["row"].implode()))
    while rest.height and "domain" in indicators.kinds:
        rows.append(rest["row"].gather(indicators.texts(rest["text"], "domain")["at"]))
        rest = rest.with_columns(col("text").str.splitn(".", 2).struct[1].alias("text"))
        rest = rest.filter(col("text").str.contains(".", literal=True))
    return pl.zeros(len(texts), pl.Boolean, eager=True).scatter(pl.concat(rows).unique(), True)


def _choose_rows(table: str, found: Mapping[str, pl.DataFrame]) -> tuple[set[int], pl.Expr]:
    """Return the days on which a table may have a listed value, and the test that finds its rows."""
    columns = {
        "peer_low": found["address"].filter(col("kind") != "host"),
        "host_low": found["address"].filter(kind="host"),
    }
    columns["name"] = found["name"]
    if table == "downloads":
        columns = {"sha256": found["fingerprint"]}
    if table == "lookups":
        columns["answers"] = found["answers"]
    if table == "tls":
        columns |= dict.fromkeys(("ja3", "ja4"), found["fingerprint"])
    tests = [
        col(column).is_in(values["peer_low" if column.endswith("_low") else "name"].unique().implode())
        for column, values in columns.items()
        if values.height
    ]
    days = {day for values in columns.values() for day in values["day"].explode().drop_nulls().unique()}
    return days, pl.any_horizontal(tests or [lit(False)])


def _make_batches(table: str, rows: pl.DataFrame) -> Iterator[FlowBatch | EventBatch]:
    is_inbound = col("is_inbound")
    ends = {
        f"{end}_{part}": when(is_inbound).then(f"{if_inbound}_{part}").otherwise(f"{otherwise}_{part}")
        for end, if_inbound, otherwise in (("src", "peer", "host"), ("dst", "host", "peer"))
        for part in ("high", "low", "is_local")
    }
    rows = rows.with_columns(**ends, src_port=lit(_CLIENT_PORT), dst_port="port", time_us="first_us")
    if table == "contacts":
        rows, layout = _describe_flows(rows), flows.SCHEMA | {"name": pl.String}
    else:
        rows, layout = _describe_events(rows, table), dict(events.SCHEMAS[_EVENT_KINDS[table]])  # type: ignore[arg-type]
    layout |= {"src_is_local": pl.Boolean, "dst_is_local": pl.Boolean, "last_us": pl.Int64, "source": pl.String}
    columns = ((col(name) if name in rows else lit(None)).cast(dtype).alias(name) for name, dtype in layout.items())
    rows = rows.select(*columns, col("count").clip(1))
    for (source,), own in rows.partition_by("source", as_dict=True, include_key=False).items():
        yield (
            FlowBatch(own, source=source)
            if table == "contacts"
            else EventBatch(_EVENT_KINDS[table], own, source=source)
        )


def _make_leases(machines: pl.DataFrame) -> EventBatch:
    """Return the events by which the driver names the hosts of findings."""
    leases = machines.select(time_us="first_us", src_high="host_high", src_low="host_low", host_name="machine")
    return EventBatch("leases", events.in_schema("leases", leases))


def _describe_flows(rows: pl.DataFrame) -> pl.DataFrame:
    is_answered, has_size = col("unanswered") < col("count"), col("unsized") < col("count")
    opening = when(col("protocol") == TCP).then(SYN).otherwise(0)
    sent, received = (
        when(has_size).then(when("is_inbound").then(if_inbound).otherwise(otherwise))
        for if_inbound, otherwise in (("bytes_received", "bytes_sent"), ("bytes_sent", "bytes_received"))
    )
    return rows.with_columns(
        start_us="first_us",
        duration_us=0,
        fwd_packets="count",
        bwd_packets=col("count") - col("unanswered"),
        fwd_payload_bytes=sent,
        bwd_payload_bytes=received,
        fwd_tcp_flags=opening,
        bwd_tcp_flags=opening * is_answered,
    )


def _describe_events(rows: pl.DataFrame, table: str) -> pl.DataFrame:
    # The history has 0 for what a log did not say.
    rows = rows.with_columns(
        when(col("dst_low") != 0).then(col("dst_high", "dst_low")), col("dst_port").replace(0, None)
    )
    if table == "lookups":
        return rows.with_columns(query="name", is_query=col("count") > 0, answers=col("answers").str.split(" "))
    return rows.with_columns(host="name", server_name="name")
