"""Zeek's logs of events, by their names."""

import polars as pl

from threatsift.inputs.logs.events.fields import (
    EventLayout,
    read_address,
    read_asked_host,
    read_items,
    read_number,
    read_text,
    read_text_or_empty,
    read_time_us,
    read_truth,
)
from threatsift.traffic.packets.schema import TCP, UDP

_DNS = {
    "uid": read_text("uid"),
    "query": read_text("original_query", "query").str.strip_suffix("."),
    "query_type": read_number("qtype", pl.UInt16),
    "is_query": pl.lit(True),
    "response_code": read_number("rcode", pl.UInt8),
    "answers": read_items(read_text("answers").str.replace_all(r"\bTXT \d+ ", "")),
}

_HAS_REQUEST = read_text("method").is_not_null()
_HTTP = {
    "uid": read_text("uid"),
    "method": read_text("method"),
    "host": read_asked_host(read_text("method"), read_text("uri"), read_text("host")),
    "uri": read_text("uri"),
    "version": read_text("version"),
    "user_agent": read_text_or_empty("user_agent", _HAS_REQUEST),
    "referrer": read_text_or_empty("referrer", _HAS_REQUEST),
    "header_names": read_items(read_text("client_header_names")).list.join(","),
    "request_type": read_items(read_text("orig_mime_types")).list.first(),
    "request_bytes": read_number("request_body_len"),
    "status": read_number("status_code", pl.UInt16),
    "response_type": read_items(read_text("resp_mime_types", "mime_type")).list.first(),
    "response_bytes": read_number("response_body_len"),
}

# Older logs have no history, in which C is the client's hello.
_HAS_HELLO = pl.coalesce(
    read_text("ssl_history").str.contains("C", literal=True),
    read_text("ja3", "ja4").is_not_null() | pl.col("established").is_in(["T", "true", "True"]),
)
_SSL = {
    "uid": read_text("uid"),
    "protocol": pl.when(pl.col("version").str.starts_with("DTLS")).then(UDP).otherwise(TCP),
    "server_name": read_text_or_empty("server_name", _HAS_HELLO).str.to_lowercase(),
    "ja3": read_text("ja3"),
    "ja4": read_text("ja4"),
    "certificate": read_items(read_text("cert_chain_fps", "cert_chain_fuids")).list.first(),
    "subject": read_text("subject"),
    "issuer": read_text("issuer", "issuer_subject"),
    "not_before_us": read_time_us("not_valid_before"),
    "not_after_us": read_time_us("not_valid_after"),
}

_QUIC = {"uid": read_text("uid"), "server_name": read_text("server_name").str.to_lowercase(), "ja4": read_text("ja4")}

_X509 = {
    "certificate": read_text("fingerprint", "id"),
    "subject": read_text("certificate.subject"),
    "issuer": read_text("certificate.issuer"),
    "not_before_us": read_time_us("certificate.not_valid_before"),
    "not_after_us": read_time_us("certificate.not_valid_after"),
}

_SSH = {
    "uid": read_text("uid"),
    "auth_success": read_truth("auth_success"),
    "auth_attempts": read_number("auth_attempts"),
    "client": read_text("client"),
}

_NOTICE = {
    "uid": read_text("uid"),
    "src": read_address("id.orig_h", "src"),
    "dst": read_address("id.resp_h", "dst"),
    "dst_port": pl.coalesce(read_number("id.resp_p", pl.UInt16), read_number("p", pl.UInt16)),
    "sensor": pl.lit("Zeek"),
    "signature": read_text("note"),
    "category": read_text("note").str.extract(r"^(\w+)::"),
    "message": read_text("msg"),
}

_DHCP = {
    "src": read_address("assigned_addr", "assigned_ip", "client_addr"),
    "host_name": read_text("host_name", "client_fqdn"),
    "mac": read_text("mac").str.to_lowercase(),
}

ZEEK_EVENTS = {
    "dns": EventLayout("dns", _DNS, essential="query"),
    "http": EventLayout("http", _HTTP, TCP, essential="uri"),
    "ssl": EventLayout("tls", _SSL, TCP),
    "quic": EventLayout("tls", _QUIC, UDP),
    "x509": EventLayout("certificates", _X509),
    "ssh": EventLayout("ssh", _SSH, TCP),
    "notice": EventLayout("alerts", _NOTICE),
    "dhcp": EventLayout("leases", _DHCP),
}
