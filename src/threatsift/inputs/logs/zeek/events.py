"""Zeek's logs of events, by their names."""

import polars as pl

from threatsift.inputs.logs.fields import (
    EventLayout,
    address,
    asked_host,
    items,
    number,
    text,
    text_or_empty,
    time_us,
    truth,
)
from threatsift.traffic.packets.schema import TCP, UDP

_DNS = {
    "uid": text("uid"),
    "query": text("original_query", "query").str.strip_suffix("."),
    "query_type": number("qtype", pl.UInt16),
    "is_query": pl.lit(True),
    "response_code": number("rcode", pl.UInt8),
    "answers": items(text("answers").str.replace_all(r"\bTXT \d+ ", "")),
}

_HAS_REQUEST = text("method").is_not_null()
_HTTP = {
    "uid": text("uid"),
    "method": text("method"),
    "host": asked_host(text("method"), text("uri"), text("host")),
    "uri": text("uri"),
    "version": text("version"),
    "user_agent": text_or_empty("user_agent", _HAS_REQUEST),
    "referrer": text_or_empty("referrer", _HAS_REQUEST),
    "header_names": items(text("client_header_names")).list.join(","),
    "request_type": items(text("orig_mime_types")).list.first(),
    "request_bytes": number("request_body_len"),
    "status": number("status_code", pl.UInt16),
    "response_type": items(text("resp_mime_types", "mime_type")).list.first(),
    "response_bytes": number("response_body_len"),
}

# Older logs have no history, in which C is the client's hello.
_HAS_HELLO = pl.coalesce(
    text("ssl_history").str.contains("C", literal=True),
    text("ja3", "ja4").is_not_null() | pl.col("established").is_in(["T", "true", "True"]),
)
_SSL = {
    "uid": text("uid"),
    "protocol": pl.when(pl.col("version").str.starts_with("DTLS")).then(UDP).otherwise(TCP),
    "server_name": text_or_empty("server_name", _HAS_HELLO).str.to_lowercase(),
    "ja3": text("ja3"),
    "ja4": text("ja4"),
    "certificate": items(text("cert_chain_fps", "cert_chain_fuids")).list.first(),
    "subject": text("subject"),
    "issuer": text("issuer", "issuer_subject"),
    "not_before_us": time_us("not_valid_before"),
    "not_after_us": time_us("not_valid_after"),
}

_QUIC = {"uid": text("uid"), "server_name": text("server_name").str.to_lowercase(), "ja4": text("ja4")}

_X509 = {
    "certificate": text("fingerprint", "id"),
    "subject": text("certificate.subject"),
    "issuer": text("certificate.issuer"),
    "not_before_us": time_us("certificate.not_valid_before"),
    "not_after_us": time_us("certificate.not_valid_after"),
}

_SSH = {
    "uid": text("uid"),
    "auth_success": truth("auth_success"),
    "auth_attempts": number("auth_attempts"),
    "client": text("client"),
}

_NOTICE = {
    "uid": text("uid"),
    "src": address("id.orig_h", "src"),
    "dst": address("id.resp_h", "dst"),
    "dst_port": pl.coalesce(number("id.resp_p", pl.UInt16), number("p", pl.UInt16)),
    "sensor": pl.lit("Zeek"),
    "signature": text("note"),
    "category": text("note").str.extract(r"^(\w+)::"),
    "message": text("msg"),
}

_DHCP = {
    "src": address("assigned_addr", "assigned_ip", "client_addr"),
    "host_name": text("host_name", "client_fqdn"),
    "mac": text("mac").str.to_lowercase(),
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
