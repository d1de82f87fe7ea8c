"""The events of Suricata's EVE log, by their `event_type`."""

import polars as pl

from threatsift.inputs.logs.events.fields import (
    QUERY_TYPES,
    RESPONSE_CODES,
    EventLayout,
    encode_word,
    read_address,
    read_asked_host,
    read_items,
    read_members,
    read_number,
    read_text,
    read_text_or_empty,
    read_time_us,
)
from threatsift.traffic.events import EXECUTABLE

_PROGRAM_TYPES = r"^application/(x-msdownload|x-msdos-program|vnd\.microsoft\.portable-executable)$"


def _read_question(key: str) -> pl.Expr:
    """Read a field of the question.

    Version 3 lists the queries. Version 1 has an event for each record of an answer, under that record's name.
    """
    own = read_text(f"dns.{key}")
    of_exchange = pl.when(_IS_VERSION_1_ANSWER).then(own.first().over(_EXCHANGE))
    return pl.coalesce(read_members("dns.queries", key).list.first(), of_exchange, own)


def _read_distinguished_name(field: str) -> pl.Expr:
    return read_text(field).str.replace_all(r", ([\w.]+=)", ",$1")


_IS_ANSWER = pl.col("dns.type").is_in(["answer", "response"])
_IS_VERSION_1_ANSWER = _IS_ANSWER & read_text("dns.version").is_null()
_EXCHANGE = ("flow_id", "dns.id")
_REPEATS_ANSWER = _IS_VERSION_1_ANSWER & ~pl.struct(*_EXCHANGE, "dns.type").is_first_distinct()
_GROUPED = (
    read_items(read_text(f"dns.grouped.{name}")).fill_null([]) for name in ("CNAME", "A", "AAAA", "TXT", "PTR", "MX")
)
_DNS = {
    "uid": read_text("flow_id"),
    # Version 3 gives a response its packet's direction. Earlier versions do so only in some builds.
    "from_server": _IS_ANSWER
    & ((pl.col("dns.version") == "3") | ((pl.col("src_port") == "53") & (pl.col("dest_port") != "53"))),
    "query": _read_question("rrname").str.strip_suffix("."),
    "query_type": encode_word(_read_question("rrtype"), QUERY_TYPES, pl.UInt16),
    "is_query": ~_IS_ANSWER,
    "response_code": pl.when(_IS_ANSWER & ~_REPEATS_ANSWER).then(
        encode_word(read_text("dns.rcode"), RESPONSE_CODES, pl.UInt8)
    ),
    "answers": pl.when(_IS_ANSWER).then(
        pl.coalesce(
            read_members("dns.answers", "rdata"), read_text("dns.rdata").str.split("\t"), pl.concat_list(_GROUPED)
        )
    ),
}

# The method and the referrer are logged only with `extended: yes`.
_METHOD, _URI = read_text("http.http_method"), read_text("http.url")
# HTTP/2 has no `hostname`.
_AUTHORITY = read_text("http.request_headers").str.extract(r'"name": ?":authority", ?"value": ?"([^"]*)"')
_HTTP = {
    "uid": read_text("flow_id"),
    "method": read_text_or_empty("http.http_method", _URI.is_not_null()),
    "host": read_asked_host(_METHOD, _URI, pl.coalesce(read_text("http.hostname"), _AUTHORITY)),
    "uri": _URI,
    "version": read_text("http.protocol").str.strip_prefix("HTTP/"),
    "user_agent": read_text_or_empty("http.http_user_agent", _URI.is_not_null()),
    "referrer": read_text_or_empty("http.http_refer", _METHOD.is_not_null()),
    "header_names": read_members("http.request_headers", "name").list.join(","),
    "status": read_number("http.status", pl.UInt16),
    "response_type": read_text("http.http_content_type").str.to_lowercase().str.replace(_PROGRAM_TYPES, EXECUTABLE),
    "response_bytes": read_number("http.length"),
}

# The name is logged only with `extended: yes`, as the version is.
_HAS_HELLO = read_text("tls.ja3.hash", "tls.ja4").is_not_null() | (read_text("tls.version") != "UNDETERMINED")
_TLS = {
    "uid": read_text("flow_id"),
    "server_name": read_text_or_empty("tls.sni", _HAS_HELLO).str.to_lowercase(),
    "ja3": read_text("tls.ja3.hash"),
    "ja4": read_text("tls.ja4"),
    "certificate": read_text("tls.fingerprint").str.replace_all(":", ""),
    "subject": _read_distinguished_name("tls.subject"),
    "issuer": _read_distinguished_name("tls.issuerdn"),
    "not_before_us": read_time_us("tls.notbefore"),
    "not_after_us": read_time_us("tls.notafter"),
}

_QUIC = {
    "uid": read_text("flow_id"),
    "server_name": read_text("quic.sni").str.to_lowercase(),
    "ja3": read_text("quic.ja3.hash"),
    "ja4": read_text("quic.ja4"),
}

_SSH = {"uid": read_text("flow_id"), "client": read_text("ssh.client.software_version")}

_ALERT = {
    "uid": read_text("flow_id"),
    "src": read_text("src_ip"),
    "dst": read_text("dest_ip"),
    "from_server": read_text("direction") == "to_client",
    "sensor": pl.lit("Suricata"),
    "signature": read_text("alert.signature"),
    "signature_id": read_number("alert.signature_id"),
    "category": read_text("alert.category"),
    "severity": read_number("alert.severity", pl.UInt8),
}

# Most hosts give their name only in the request, which is logged with `extended: yes`.
_REQUESTED = pl.when(pl.col("dhcp.dhcp_type") == "request").then(read_address("dhcp.requested_ip"))
_DHCP = {
    "src": pl.coalesce(read_address("dhcp.assigned_ip", "dhcp.client_ip"), _REQUESTED),
    "host_name": read_text("dhcp.hostname"),
    "mac": read_text("dhcp.client_mac").str.to_lowercase(),
}

EVE_EVENTS = {
    "dns": EventLayout("dns", _DNS, essential="query"),
    "http": EventLayout("http", _HTTP),
    "tls": EventLayout("tls", _TLS),
    "quic": EventLayout("tls", _QUIC),
    "ssh": EventLayout("ssh", _SSH),
    "alert": EventLayout("alerts", _ALERT),
    "dhcp": EventLayout("leases", _DHCP),
}
