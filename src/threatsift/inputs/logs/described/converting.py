"""From the roles of a described log's records to flows and events."""

from collections.abc import Iterator

import polars as pl

from threatsift.inputs.logs.columns import fit_to_schema, parse_tcp_flags, read_protocol_and_ports, shorten_program
from threatsift.inputs.logs.described.description import ROLES, RecordKind
from threatsift.inputs.logs.events.fields import QUERY_TYPES, RESPONSE_CODES, encode_word, read_asked_host
from threatsift.inputs.tables.cells import Cells
from threatsift.inputs.tables.numbers import parse_numbers
from threatsift.inputs.tables.times import TimeReader
from threatsift.records.batches import Batch, EventBatch, FlowBatch
from threatsift.tables.records import make_nulls
from threatsift.traffic.addresses import parse_addresses
from threatsift.traffic.events import fit_schema
from threatsift.traffic.flows.schema import NAMES, SCHEMA
from threatsift.traffic.name_index import normalize_name
from threatsift.traffic.packets.schema import ACK, PSH, RST, SYN, TCP, UDP
from threatsift.traffic.stand_ins import stand_in_for_servers

col = pl.col
_REQUEST_LINE = r"^(?P<verb>[A-Za-z_-]+) (?P<target>.+?)(?: HTTP/(?P<protocol>[0-9.]+))?$"
_ESTABLISHED = SYN | ACK | PSH
_SWAPPED = (
    ("src_high", "dst_high"), ("src_low", "dst_low"), ("src_port", "dst_port"), ("packets_sent", "packets_received"),
    ("bytes_sent", "bytes_received"), ("ip_bytes_sent", "ip_bytes_received"),
)  # fmt: skip
_COUNTS = {
    "fwd_packets": "packets_sent", "bwd_packets": "packets_received", "fwd_ip_bytes": "ip_bytes_sent",
    "bwd_ip_bytes": "ip_bytes_received", "fwd_payload_bytes": "bytes_sent", "bwd_payload_bytes": "bytes_received",
}  # fmt: skip
# In a DNS message as hex: the type A or AAAA, the class, a lifetime and the length of the address that follows.
_ADDRESS_RECORD = r"00010001[0-9a-f]{8}0004[0-9a-f]{8}|001c0001[0-9a-f]{8}0010[0-9a-f]{32}"


def convert_records(kind: RecordKind, records: pl.DataFrame) -> Iterator[Batch]:
    """Convert records of one kind, whose times, addresses and ports have been read."""
    nothing = make_nulls(records.height)
    records = records.hstack([nothing.alias(role) for role in ROLES if role not in records])
    if kind == "connection":
        yield _convert_connections(records.filter(~col("#is_repeat")))
    elif kind == "lookup":
        yield _convert_lookups(records)
    elif kind == "login":
        yield _convert_logins(records)
    elif kind == "web request":
        # The site is the server's own, even where the request line asks it to be a proxy.
        site = read_asked_host(pl.lit(""), pl.lit(""), col("host").replace("_", None))
        yield _convert_requests(_split_requests(records).with_columns(host=site))
    else:
        requests = _address_proxy_requests(_split_requests(records))
        yield _convert_requests(requests)
        # The request names the server, so its connection need not.
        yield _convert_connections(requests)


def read_ports(records: pl.DataFrame, kind: RecordKind) -> pl.DataFrame:
    """Replace the protocol and the ports by numbers. A port that is not logged, or is none, becomes 0."""
    roles = {role: role for role in ("protocol", "src_port", "dst_port") if role in records}
    usual = {"connection": None, "lookup": UDP}.get(kind, TCP)
    return records.with_columns(**read_protocol_and_ports(Cells(records, roles, False, TimeReader()), usual))


def _read_count(cells: pl.Series) -> pl.Series:
    return parse_numbers(cells, whole=True).cast(pl.UInt64, strict=False).cast(pl.Int64, strict=False)


def _convert_connections(records: pl.DataFrame) -> FlowBatch:
    if records["direction"].count():
        is_lower = col("src_port") < col("dst_port")
        is_reversed = (col("direction") == "reverse") | ((col("direction") == "by ports") & is_lower)
        pairs = (*_SWAPPED, *((second, first) for first, second in _SWAPPED))
        records = records.with_columns(
            pl.when(is_reversed).then(other).otherwise(own).alias(own) for own, other in pairs
        )
    # A total for both directions is given to the server, so that it never looks like an upload.
    records = records.with_columns(col("bytes_received").fill_null(col("bytes")))
    flows = records.with_columns(
        **{name: _read_count(records[role]) for name, role in _COUNTS.items()},
        start_us="time_us",
        duration_us=col("duration").cast(pl.Int64),
        logged_flags=parse_tcp_flags(records["tcp_flags"]),
    )
    flows = fit_to_schema(_infer_outcomes(flows))
    names = {"name": normalize_name(col("dst_name")), "program": shorten_program(col("program"))}
    flows = flows.select(*SCHEMA, "#row", **names)
    return FlowBatch(flows.drop(name for name in NAMES if not flows[name].count()))


def _infer_outcomes(flows: pl.DataFrame) -> pl.DataFrame:
    """Give connections the flags and counts that packets would have shown, by which detectors tell a failure."""
    is_denied = col("outcome").eq_missing("failed")
    # A firewall that hands a session to its hardware may count no packets at all.
    is_counted = (col("fwd_packets") > 0).fill_null(False)
    is_silent = is_denied | (is_counted & col("bwd_packets").eq_missing(0))
    is_refused = is_counted & (col("fwd_packets") == 1) & col("bwd_packets").eq_missing(1)
    # A logged packet that is no SYN belongs to a connection that began earlier, and is no attempt.
    flags = col("logged_flags")
    is_midway = (flags & (SYN | ACK) != SYN).fill_null(False)
    sent = pl.when(is_midway).then(flags).when(is_silent | is_refused).then(SYN).otherwise(_ESTABLISHED)
    received = pl.when(is_silent | is_midway).then(0).when(is_refused).then(RST | ACK).otherwise(_ESTABLISHED)
    return flows.with_columns(
        fwd_tcp_flags=sent,
        bwd_tcp_flags=received,
        fwd_packets=pl.when(is_counted).then("fwd_packets").when(is_denied).then(1),
        bwd_packets=pl.when(is_denied).then(0).when(is_counted).then("bwd_packets"),
        bwd_payload_bytes=pl.when(is_denied).then(0).otherwise("bwd_payload_bytes"),
    )


def _convert_lookups(records: pl.DataFrame) -> EventBatch:
    code = encode_word(col("response_code"), RESPONSE_CODES, pl.UInt8)
    answers = col("answers").str.split(",").list.filter(~pl.element().is_in(["", "0.0.0.0", "::"]))
    if records["dns_message"].count():
        message = col("dns_message").str.decode("base64", strict=False).bin.encode("hex")
        code, answers = message.str.slice(7, 1).str.to_integer(base=16, strict=False), _read_addresses_in(message)
    events = records.with_columns(
        query=col("query").str.strip_suffix("."),
        query_type=encode_word(col("query_type").str.strip_prefix("TYPE"), QUERY_TYPES, pl.UInt16),
        is_query=~col("#is_repeat"),
        response_code=code,
        answers=answers,
    )
    extras = events.select(shorten_program(col("program")), stands_in=True)
    return EventBatch("dns", fit_schema("dns", events).hstack(extras))


def _read_addresses_in(message: pl.Expr) -> pl.Expr:
    """List the addresses in a DNS message that is written in hex, without those that a blocked name is given."""
    data = pl.element().str.slice(20)
    octets = (data.str.slice(at, 2).str.to_integer(base=16) for at in range(0, 8, 2))
    groups = (data.str.slice(at, 4) for at in range(0, 32, 4))
    ipv4, ipv6 = pl.concat_str(octets, separator="."), pl.concat_str(groups, separator=":")
    found = message.str.extract_all(_ADDRESS_RECORD).list.filter(~data.str.contains("^0+$"))
    return found.list.eval(pl.when(data.str.len_bytes() == 8).then(ipv4).otherwise(ipv6))


def _convert_logins(records: pl.DataFrame) -> EventBatch:
    is_accepted = col("outcome").eq_missing("accepted")
    logins = records.filter(is_accepted | ~col("#is_repeat"))
    logins = logins.with_columns(auth_success=is_accepted, auth_attempts=_read_count(logins["attempts"]).clip(1))
    return EventBatch("ssh", fit_schema("ssh", logins))


def _split_requests(records: pl.DataFrame) -> pl.DataFrame:
    """Fill in the method, the URI and the version from the request line, where a log has that."""
    if not records["request"].count():
        return records
    # Nearly every line has three words, and splitting is much faster than the pattern.
    words = records["request"].str.splitn(" ", 3).struct.rename_fields(["verb", "target", "protocol"]).struct.unnest()
    is_plain = words.select(col("protocol").str.starts_with("HTTP/") & col("verb").str.contains("^[A-Z]+$")).to_series()
    words = words.with_columns(col("protocol").str.strip_prefix("HTTP/"))
    others = (~is_plain.fill_null(False)).arg_true()
    if len(others):
        parts = records["request"].gather(others).str.extract_groups(_REQUEST_LINE).struct.unnest()
        words = pl.DataFrame(column.scatter(others, parts[column.name]) for column in words)
    return records.with_columns(
        method=pl.coalesce(words["verb"], "method"),
        uri=pl.coalesce(words["target"], "uri", "request"),
        version=pl.coalesce(words["protocol"], "version"),
    )


def _address_proxy_requests(requests: pl.DataFrame) -> pl.DataFrame:
    """Give each request to a proxy its host, its server and its port. Those that name no host are dropped."""
    uri = col("uri")
    authority = pl.coalesce(
        uri.str.extract(r"^[a-zA-Z]+://(?:[^/@]*@)?([^/?#]+)"), pl.when(uri.str.contains(r"^[^/]+:[0-9]+$")).then(uri)
    )
    requests = requests.with_columns(host=pl.coalesce(authority, "host")).drop_nulls("host")
    usual_port = pl.when(uri.str.starts_with("https")).then(443).when(uri.str.starts_with("ftp")).then(21).otherwise(80)
    port = col("host").str.extract(r":([0-9]+)$").cast(pl.UInt16, strict=False)
    requests = requests.with_columns(
        dst_port=pl.coalesce(port, col("dst_port").replace(0, None), usual_port).cast(pl.UInt16),
        host=read_asked_host(pl.lit(""), pl.lit(""), col("host")),
    )
    unknown = requests["dst_low"].is_null().arg_true()
    hosts = requests["host"].gather(unknown)
    is_address = hosts.str.contains(r"^[0-9.]+$|:")
    written, stand_ins = parse_addresses(hosts.set(~is_address, None)), stand_in_for_servers(hosts)
    return requests.with_columns(
        requests[name].clone().scatter(unknown, own.fill_null(stand_in))
        for name, own, stand_in in zip(("dst_high", "dst_low"), written, stand_ins, strict=True)
    )


def _convert_requests(requests: pl.DataFrame) -> EventBatch:
    events = requests.with_columns(
        pl.when(col("method").is_not_null()).then(col("user_agent", "referrer")),
        col("src_port", "dst_port").replace(0, None)
        if requests["dst_low"].has_nulls()
        else col("src_port", "dst_port"),
        col("status").cast(pl.UInt16, strict=False),
        request_bytes=_read_count(requests["bytes_sent"]),
        response_bytes=_read_count(requests["bytes_received"]),
    )
    return EventBatch("http", fit_schema("http", events))
