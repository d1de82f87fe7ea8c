"""Turning the rows that may match a list of indicators back into batches, for the detector that reads such lists.

`seen` has each distinct address, name, DNS answer and fingerprint of a day. Those are matched first, loosely, so that
only the days and rows that have one are read. A row stays one record, and carries its `count` and `last_us`.
"""

from collections.abc import Iterator

import polars as pl

from threatsift.memory.history.catalog import Catalog
from threatsift.memory.history.parts import explain_damage, scan_parts
from threatsift.memory.history.trails import Trail, group_days
from threatsift.memory.machines import read_machines
from threatsift.memory.search import Search
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.records.indicators import Indicators
from threatsift.records.needs import EventKind
from threatsift.traffic import events
from threatsift.traffic.addresses import format_addresses, is_within, parse_addresses
from threatsift.traffic.flows import schema as flows
from threatsift.traffic.packets.schema import SYN, TCP

col, lit, when = pl.col, pl.lit, pl.when
_EVENT_KINDS: dict[str, EventKind] = {"lookups": "dns", "requests": "http", "tls": "tls", "downloads": "downloads"}
# By table, the columns in which a listed value may stand, and the kinds that those have in `seen`.
_ENDS: dict[str, tuple[str, ...]] = {"peer_low": ("address", "visitor"), "host_low": ("host",), "name": ("name",)}
_COLUMNS: dict[str, dict[str, tuple[str, ...]]] = {
    "contacts": _ENDS,
    "lookups": {**_ENDS, "answers": ("answer",)},
    "requests": _ENDS,
    "tls": {**_ENDS, "ja3": ("fingerprint",), "ja4": ("fingerprint",)},
    "downloads": {"sha256": ("fingerprint",)},
}
_IS_ADDRESS = r"^[\d.]+$|:"
_SEEN_AT_ONCE = 2_000_000
_MOST_SKETCHED, _MOST_SKETCHED_NETWORKS = 500, 20
_CLIENT_PORT = 65_535


def replay_candidates(catalog: Catalog, search: Search, indicators: Indicators) -> Iterator[FlowBatch | EventBatch]:
    """Yield batches that hold every row of the search that meets an indicator, once, and then the hosts' names."""
    sites = indicators.entries.filter(kind="url")["key"].str.extract(r"^\[?([^/]*?)\]?(?::\d+)?/").unique()
    hosts, may_be_listed = pl.Series(dtype=pl.UInt64), _sketch_short_list(indicators, sites)
    with explain_damage(catalog):
        parts = search.find_parts(catalog, "seen")
        for days in group_days(parts, _SEEN_AT_ONCE):
            own_parts = [part for part in parts if part.day in days]
            seen = scan_parts(catalog, "seen", own_parts, col("kind") != "site", may_be_listed)
            found = _find_listed(seen.collect(), indicators, sites)
            for table in _COLUMNS:
                rows = _read_candidates(catalog, table, found, search)
                hosts = pl.concat([hosts, rows["host_low"]]).unique()
                yield from _make_batches(table, rows)
        if len(hosts):
            yield _make_leases(read_machines(catalog, col("host_low").is_in(hosts.implode())))


def _sketch_short_list(indicators: Indicators, sites: pl.Series) -> pl.Expr:
    """Return a loose test that drops most of `seen` as it is read. A long list is matched faster without one."""
    entries = indicators.entries
    ranges = entries.drop_nulls("length")
    networks = ranges.filter(kind="network")["indicator"]
    if entries.height > _MOST_SKETCHED or len(networks) > _MOST_SKETCHED_NETWORKS:
        return lit(True)
    # DNS answers and names hold addresses as text, of which the whole octets are sure to appear.
    spelled = zip(format_addresses(ranges["high"], ranges["low"]), ranges["length"], strict=True)
    starts = [":" if ":" in text else ".".join(text.split(".")[: (length - 96) // 8]) for text, length in spelled]
    words = [*entries.filter(col("kind") != "url")["key"].drop_nulls(), *sites.drop_nulls(), *starts]
    lows = pl.concat([ranges["low"], parse_addresses(sites)[1].drop_nulls()])
    tests = [col("name").str.contains_any(words, ascii_case_insensitive=True), col("peer_low").is_in(lows.implode())]
    return pl.any_horizontal(*tests, *([is_within("peer", *networks)] if len(networks) else []))


def _find_listed(seen: pl.DataFrame, indicators: Indicators, sites: pl.Series) -> pl.DataFrame:
    """Return the rows of `seen` whose value is listed, or is the site of a listed URL."""
    addresses = seen.filter(col("name").is_null())
    site_addresses = parse_addresses(sites.filter(sites.str.contains(_IS_ADDRESS)))[1].drop_nulls()
    is_listed = _are_listed_addresses(addresses["peer_high"], addresses["peer_low"], indicators)
    names, answers, prints = (seen.filter(kind=kind)["name"].unique() for kind in ("name", "answer", "fingerprint"))
    words = answers.to_frame().with_columns(word=col("name").str.to_lowercase().str.split(" ")).explode("word")
    texts = [
        names.filter(_are_listed_texts(names, indicators) | names.is_in(sites.implode())),
        words["name"].filter(_are_listed_texts(words["word"].str.strip_suffix("."), indicators)),
        *(
            prints.gather(indicators.match_texts(prints.str.to_lowercase(), kind)["at"])
            for kind in ("ja3", "ja4", "sha256")
        ),
    ]
    return pl.concat(
        [
            addresses.filter(is_listed | addresses["peer_low"].is_in(site_addresses.implode())),
            seen.filter(col("name").is_in(pl.concat(texts).implode())),
        ]
    )


def _read_candidates(catalog: Catalog, table: str, found: pl.DataFrame, search: Search) -> pl.DataFrame:
    """Read the rows that have a found value in any column. Each column has its own trail."""
    rows, is_read = [], lit(False)
    for column, kinds in _COLUMNS[table].items():
        seen = found.filter(col("kind").is_in(kinds))
        is_found = col(column).is_in(seen["peer_low" if column.endswith("_low") else "name"].unique().implode())
        if seen.height:
            rows.append(Trail.follow(seen).scan(catalog, table, is_found).filter(~is_read))
            is_read |= is_found.fill_null(False)
    candidates = pl.concat(rows) if rows else scan_parts(catalog, table, [])
    return candidates.filter(search.match_hosts_and_peers(), search.match_times(), ~col("is_overflow")).collect()


def _are_listed_addresses(high: pl.Series, low: pl.Series, indicators: Indicators) -> pl.Series:
    return pl.zeros(len(low), pl.Boolean, eager=True).scatter(
        indicators.match_addresses(high, low)["at"].unique(), True
    )


def _are_listed_texts(texts: pl.Series, indicators: Indicators) -> pl.Series:
    """Tell which texts are a listed address, a listed domain or a name below one."""
    rest = texts.to_frame("text").with_row_index("row")
    written = rest.filter(col("text").str.contains(_IS_ADDRESS))
    high, low = (half.fill_null(0) for half in parse_addresses(written["text"]))
    rows = [written["row"].filter(_are_listed_addresses(high, low, indicators))]
    rest = rest.filter(~col("row").is_in(written["row"].implode()))
    while rest.height and "domain" in indicators.kinds:
        rows.append(rest["row"].gather(indicators.match_texts(rest["text"], "domain")["at"]))
        rest = rest.with_columns(col("text").str.splitn(".", 2).struct[1].alias("text"))
        rest = rest.filter(col("text").str.contains(".", literal=True))
    return pl.zeros(len(texts), pl.Boolean, eager=True).scatter(pl.concat(rows).unique(), True)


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
    return EventBatch("leases", events.fit_schema("leases", leases))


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
