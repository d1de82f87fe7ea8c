"""The events of Suricata's EVE log, by their `event_type`."""

import polars as pl

from threatsift.inputs.logs.fields import (
    QUERY_TYPES,
    RESPONSE_CODES,
    EventLayout,
    address,
    asked_host,
    encode_word,
    items,
    members,
    number,
    text,
    text_or_empty,
    time_us,
)
from threatsift.traffic.events import EXECUTABLE

_PROGRAM_TYPES = r"^application/(x-msdownload|x-msdos-program|vnd\.microsoft\.portable-executable)$"


def _read_question(key: str) -> pl.Expr:
    """Read a field of the question.

    Version 3 lists the queries. Version 1 has an event for each record of an answer, under that record's name.
    """
    own = text(f"dns.{key}")
    of_exchange = pl.when(_IS_VERSION_1_ANSWER).then(own.first().over(_EXCHANGE))
    return pl.coalesce(members("dns.queries", key).list.first(), of_exchange, own)


def _read_distinguished_name(field: str) -> pl.Expr:
    return text(field).str.replace_all(r", ([\w.]+=)", ",$1")


_IS_ANSWER = pl.col("dns.type").is_in(["answer", "response"])
_IS_VERSION_1_ANSWER = _IS_ANSWER & text("dns.version").is_null()
_EXCHANGE = ("flow_id", "dns.id")
_REPEATS_ANSWER = _IS_VERSION_1_ANSWER & ~pl.struct(*_EXCHANGE, "dns.type").is_first_distinct()
_GROUPED = (items(text(f"dns.grouped.{name}")).fill_null([]) for name in ("CNAME", "A", "AAAA", "TXT", "PTR", "MX"))
_DNS = {
    "uid": text("flow_id"),
    # Version 3 gives a response its packet's direction. Earlier versions do so only in some builds.
    "from_server": _IS_ANSWER
    & ((pl.col("dns.version") == "3") | ((pl.col("src_port") == "53") & (pl.col("dest_port") != "53"))),
    "query": _read_question("rrname").str.strip_suffix("."),
    "query_type": encode_word(_read_question("rrtype"), QUERY_TYPES, pl.UInt16),
    "is_query": ~_IS_ANSWER,
    "response_code": pl.when(_IS_ANSWER & ~_REPEATS_ANSWER).then(
        encode_word(text("dns.rcode"), RESPONSE_CODES, pl.UInt8)
    ),
    "answers": pl.when(_IS_ANSWER).then(
        pl.coalesce(members("dns.answers", "rdata"), text("dns.rdata").str.split("\t"), pl.concat_list(_GROUPED))
    ),
}

# The method and the referrer are logged only with `extended: yes`.
_METHOD, _URI = text("http.http_method"), text("http.url")
# HTTP/2 has no `hostname`.
_AUTHORITY = text("http.request_headers").str.extract(r'"name": ?":authority", ?"value": ?"([^"]*)"')
_HTTP = {
    "uid": text("flow_id"),
    "method": text_or_empty("http.http_method", _URI.is_not_null()),
    "host": asked_host(_METHOD, _URI, pl.coalesce(text("http.hostname"), _AUTHORITY)),
    "uri": _URI,
    "version": text("http.protocol").str.strip_prefix("HTTP/"),
    "user_agent": text_or_empty("http.http_user_agent", _URI.is_not_null()),
    "referrer": text_or_empty("http.http_refer", _METHOD.is_not_null()),
    "header_names": members("http.request_headers", "name").list.join(","),
    "status": number("http.status", pl.UInt16),
    "response_type": text("http.http_content_type").str.to_lowercase().str.replace(_PROGRAM_TYPES, EXECUTABLE),
    "response_bytes": number("http.length"),
}

# The name is logged only with `extended: yes`, as the version is.
_HAS_HELLO = text("tls.ja3.hash", "tls.ja4").is_not_null() | (text("tls.version") != "UNDETERMINED")
_TLS = {
    "uid": text("flow_id"),
    "server_name": text_or_empty("tls.sni", _HAS_HELLO).str.to_lowercase(),
    "ja3": text("tls.ja3.hash"),
    "ja4": text("tls.ja4"),
    "certificate": text("tls.fingerprint").str.replace_all(":", ""),
    "subject": _read_distinguished_name("tls.subject"),
    "issuer": _read_distinguished_name("tls.issuerdn"),
    "not_before_us": time_us("tls.notbefore"),
    "not_after_us": time_us("tls.notafter"),
}

_QUIC = {
    "uid": text("flow_id"),
    "server_name": text("quic.sni").str.to_lowercase(),
    "ja3": text("quic.ja3.hash"),
    "ja4": text("quic.ja4"),
}

_SSH = {"uid": text("flow_id"), "client": text("ssh.client.software_version")}

_ALERT = {
    "uid": text("flow_id"),
    "src": text("src_ip"),
    "dst": text("dest_ip"),
    "from_server": text("direction") == "to_client",
    "sensor": pl.lit("Suricata"),
    "signature": text("alert.signature"),
    "signature_id": number("alert.signature_id"),
    "category": text("alert.category"),
    "severity": number("alert.severity", pl.UInt8),
}

# Most hosts give their name only in the request, which is logged with `extended: yes`.
_REQUESTED = pl.when(pl.col("dhcp.dhcp_type") == "request").then(address("dhcp.requested_ip"))
_DHCP = {
    "src": pl.coalesce(address("dhcp.assigned_ip", "dhcp.client_ip"), _REQUESTED),
    "host_name": text("dhcp.hostname"),
    "mac": text("dhcp.client_mac").str.to_lowercase(),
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
