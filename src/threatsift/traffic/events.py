"""The one schema for each kind of event, whether it was decoded from packets or read from a log.

Null means "not recorded". `src` is always the client, also in a row that holds only the server's answer.
A log may put a request and its answer in one row, where packets give a row for each.
"""

import polars as pl

Schema = dict[str, pl.DataType | type[pl.DataType]]

CONNECTION: Schema = {
    "time_us": pl.Int64,
    "src_high": pl.UInt64,
    "src_low": pl.UInt64,
    "src_port": pl.UInt16,
    "dst_high": pl.UInt64,
    "dst_low": pl.UInt64,
    "dst_port": pl.UInt16,
    "protocol": pl.UInt8,
    # Zeek's `uid` or Suricata's `flow_id`.
    "uid": pl.String,
}
DNS: Schema = {
    **CONNECTION,
    # Without the final dot, in the case in which it was sent.
    "query": pl.String,
    "query_type": pl.UInt16,
    # False in a row that holds only the answer to a query that has a row of its own.
    "is_query": pl.Boolean,
    "response_code": pl.UInt8,
    # The addresses, names and texts in the answer. Other data is in hex.
    "answers": pl.List(pl.String),
}
# The lookups in a resolver's or an endpoint's log have two more columns: `program`, which may name what asked, and
# `stands_in`, which says that they may be all that is known of a host's connections.
HTTP: Schema = {
    **CONNECTION,
    # Null in a row that holds only an answer.
    "method": pl.String,
    # In lower case, without the port. Of a request to a proxy, the host that was asked for.
    "host": pl.String,
    # As in the request line.
    "uri": pl.String,
    "version": pl.String,
    # These two are empty where the request had none.
    "user_agent": pl.String,
    "referrer": pl.String,
    # The request's header names, in their order, joined by commas.
    "header_names": pl.String,
    "request_type": pl.String,
    "request_bytes": pl.Int64,
    "status": pl.UInt16,
    # The body's media type: as its first bytes show it, or else as declared. A Windows program is `EXECUTABLE`.
    "response_type": pl.String,
    "response_bytes": pl.Int64,
}
_CERTIFICATE: Schema = {
    # Its fingerprint or file id, by which a handshake refers to it.
    "certificate": pl.String,
    # As in `CN=example.org,O=Example,C=US`, in any order.
    "subject": pl.String,
    "issuer": pl.String,
    "not_before_us": pl.Int64,
    "not_after_us": pl.Int64,
}
TLS: Schema = {
    **CONNECTION,
    # In lower case. It is empty where the hello named no server, and null in a row that holds no hello.
    "server_name": pl.String,
    "ja3": pl.String,
    "ja4": pl.String,
    # Of the server's own certificate.
    **_CERTIFICATE,
}
# Zeek describes each certificate once, in a log of its own.
CERTIFICATES: Schema = {"time_us": pl.Int64, **_CERTIFICATE}
SSH: Schema = {
    **CONNECTION,
    # Zeek infers these two from the sizes of packets.
    "auth_success": pl.Boolean,
    "auth_attempts": pl.Int64,
    # The client's software, as it names itself.
    "client": pl.String,
}
# What another sensor reported. A notice of Zeek's may name only one address, which is then `src`.
ALERTS: Schema = {
    **CONNECTION,
    # "Suricata" or "Zeek".
    "sensor": pl.String,
    # The rule's name, or the notice's type, such as `SSH::Password_Guessing`.
    "signature": pl.String,
    "signature_id": pl.Int64,
    "category": pl.String,
    # Suricata's, in which 1 is the gravest.
    "severity": pl.UInt8,
    "message": pl.String,
}
# From DHCP or NetBIOS. `src` is the address that the host has or was given.
LEASES: Schema = {
    "time_us": pl.Int64,
    "src_high": pl.UInt64,
    "src_low": pl.UInt64,
    "host_name": pl.String,
    # In lower case.
    "mac": pl.String,
    # True if this was read off the host's other traffic, and is no lease.
    "is_overheard": pl.Boolean,
}
SMB: Schema = {
    **CONNECTION,
    # "connect" to a share; "open", "create", "create folder", "read", "write", "rename" or "delete". Null is any other.
    "action": pl.String,
    # Such as `C$`, without the server. Pipes are opened on `IPC$`.
    "share": pl.String,
    # The path within the share, with backslashes. Of a renamed file, the new one.
    "name": pl.String,
    "old_name": pl.String,
}
# A call of DCE-RPC, under the names in `protocols.windows.interfaces` or else those of the log.
RPC: Schema = {**CONNECTION, "interface": pl.String, "operation": pl.String}
# A Kerberos server's answer.
KERBEROS: Schema = {
    **CONNECTION,
    # "AS" for a logon, and "TGS" for a ticket to a service.
    "request": pl.String,
    # Both without the realm.
    "client": pl.String,
    "service": pl.String,
    # By its number in RFC 4120, and 0 for success.
    "error": pl.Int32,
    # The ticket's, by its number in RFC 3961.
    "cipher": pl.Int32,
    # That of the client's key, which a logon's answer is sealed with. Zeek does not log it.
    "key_cipher": pl.Int32,
    # Whether a logon came with proof of the password. Only packets show it.
    "has_preauth": pl.Boolean,
}
NTLM: Schema = {
    **CONNECTION,
    "user": pl.String,
    "domain": pl.String,
    # The client's, as it names itself.
    "host_name": pl.String,
    "success": pl.Boolean,
}
# A file that `src` received.
DOWNLOADS: Schema = {
    **CONNECTION,
    "url": pl.String,
    "name": pl.String,
    # As its first bytes show it, in Zeek's spelling.
    "media_type": pl.String,
    "size_bytes": pl.Int64,
    # Null unless the whole file was seen.
    "sha256": pl.String,
}

SCHEMAS = {
    "dns": DNS, "http": HTTP, "tls": TLS, "certificates": CERTIFICATES, "ssh": SSH, "alerts": ALERTS, "leases": LEASES,
    "smb": SMB, "rpc": RPC, "kerberos": KERBEROS, "ntlm": NTLM, "downloads": DOWNLOADS,
}  # fmt: skip
NO_SUCH_NAME = 3
# Two of Kerberos's errors, and its weak cipher.
UNKNOWN_ACCOUNT, WRONG_PASSWORD, RC4 = 6, 24, 23
EXECUTABLE = "application/x-dosexec"
# Programs and archives, by their first bytes. Installers and older Office files are compound files.
DOWNLOAD_TYPES = {
    b"MZ": EXECUTABLE,
    b"\x7fELF": "application/x-executable",
    b"PK\3\4": "application/zip",
    b"Rar!": "application/x-rar",
    b"7z\xbc\xaf": "application/x-7z-compressed",
    b"\xd0\xcf\x11\xe0": "application/x-ole-storage",
}


def fit_schema(kind: str, events: pl.DataFrame) -> pl.DataFrame:
    """Give events their kind's columns and types, with nulls for the columns that are left out."""
    if events.is_empty():
        return pl.DataFrame(schema=SCHEMAS[kind])
    return events.select(
        (pl.col(name) if name in events else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in SCHEMAS[kind].items()
    )
