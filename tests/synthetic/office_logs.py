"""From the generated office's connections and lookups to Zeek's logs, whose uids match."""

import gzip
import zlib
from pathlib import Path

import polars as pl
from polars import col, lit, when

_CONNECTION = {
    "name": "", "server": "", "cdn": False, "pool": "", "port": 443, "sent": 1400, "received": 4800, "duration": 0.4,
    "conn_state": "SF", "method": "GET", "uri": "/", "referrer": "", "user_agent": "", "auth_success": False,
}  # fmt: skip
_LOOKUP = {"qtype_name": "A", "rcode_name": "NOERROR", "answers": ""}
_SERVICES = {22: "ssh", 53: "dns", 67: "dhcp", 80: "http", 88: "krb_tcp", 123: "ntp", 161: "snmp", 445: "smb"}
_UDP_PORTS = (53, 67, 123, 161)
_TTL_S = 300
_HEX_OCTETS = {str(octet): f"{octet:02x}" for octet in range(256)}
_ZEEK_TYPES = {pl.String: "string", pl.Int64: "count", pl.Float64: "interval", pl.Boolean: "bool"}
_SPECIAL_TYPES = {
    "ts": "time", "id.orig_h": "addr", "id.resp_h": "addr", "id.orig_p": "port", "id.resp_p": "port", "proto": "enum",
    "answers": "vector[string]", "TTLs": "vector[interval]", "uids": "set[string]", "client_addr": "addr",
    "server_addr": "addr", "assigned_addr": "addr", "msg_types": "vector[string]",
    "resp_mime_types": "vector[string]", "action": "enum",
}  # fmt: skip


def write_logs(folder, office, resolver, suffix):
    during = col("ts").is_between(office.start, office.end, closed="left")
    connections = _resolved(_filled(office.connections, _CONNECTION).filter(during).sort("ts", maintain_order=True))
    # A host asks again only once its cached answer has expired.
    asked = connections.filter(col("name") != "").unique(["client", "name", "epoch"], keep="first", maintain_order=True)
    asked = asked.select(col("ts") - 0.03, "client", query="name", answers="server")
    lookups = _filled([asked, *office.lookups], _LOOKUP).filter(during)
    size = col("query").str.len_bytes().cast(pl.Int64) + 18
    lookups = lookups.with_columns(
        server=lit(resolver), port=53, sent=size, received=size + 16 + col("answers").str.len_bytes(), duration=0.012
    )
    rows = pl.concat([connections, lookups], how="diagonal_relaxed").sort("ts", maintain_order=True)
    numbers = office.random.integers(1 << 62, size=rows.height)
    rows = rows.with_columns(
        col("conn_state").fill_null("SF"),
        col("service").fill_null(col("port").replace_strict(_SERVICES, default="ssl")),
        uid="C" + office.text(rows.height, 17, "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"),
        proto=when(col("port").is_in(_UDP_PORTS)).then(lit("udp")).otherwise(lit("tcp")),
        number=numbers,
        client_port=when(port=67).then(68).otherwise(pl.Series(49_152 + numbers % 16_384)),
    )
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, log in _logs(rows):
        if log.height:
            _write(Path(folder) / f"{name}{suffix}", name, log)


def _filled(frames, defaults):
    frame = pl.concat([pl.select(**{k: lit(v) for k, v in defaults.items()}).clear(), *frames], how="diagonal_relaxed")
    kinds = {name: pl.Series([value]).dtype for name, value in defaults.items()}
    return frame.with_columns(col(name).fill_null(value).cast(kinds[name]) for name, value in defaults.items())


def _resolved(connections):
    """A name has one address, or rotates through four of its pool or of the CDN's, which other names share."""
    codes = {name: zlib.crc32(name.encode()) for name in connections["name"].unique()}
    code = col("name").replace_strict(codes, return_dtype=pl.Int64)
    connections = connections.with_columns(code=code, epoch=(col("ts").cast(pl.Int64) + code) // _TTL_S)
    rotating = (1 + (col("code") + col("epoch") % 4) % 120).cast(pl.String)
    fixed = pl.format("198.{}.{}.{}", 18 + col("code") % 2, 8 + col("code") // 2 % 230, 1 + col("code") // 512 % 254)
    shared = pl.format("198.18.{}.{}", col("code") % 3, rotating)
    server = when(name="").then("server").when("cdn").then(shared).when(pool="").then(fixed)
    return connections.with_columns(server=server.otherwise(col("pool") + rotating))


def _logs(rows):
    ends = {"id.orig_h": "client", "id.orig_p": "client_port", "id.resp_h": "server", "id.resp_p": "port"}
    key = ["ts", "uid", *(col(ours).alias(zeeks) for zeeks, ours in ends.items())]
    is_udp, is_unanswered = col("proto") == "udp", col("conn_state") == "S0"

    def packets(size, unanswered):
        return when(is_udp).then(1).when(is_unanswered).then(unanswered).otherwise(5 + col(size) // 1300).cast(pl.Int64)

    header = when(is_udp).then(28).otherwise(52)
    conn = rows.select(
        *key, "proto", "service", "duration", orig_bytes="sent", resp_bytes="received", conn_state="conn_state",
        local_orig=col("client").str.starts_with("10."), local_resp=col("server").str.starts_with("10."),
        missed_bytes=0,
        history=when(is_udp).then(lit("Dd")).when(is_unanswered).then(lit("S")).otherwise(lit("ShADadFf")),
        orig_pkts=packets("sent", 1), orig_ip_bytes=col("sent") + header * packets("sent", 1),
        resp_pkts=packets("received", 0), resp_ip_bytes=col("received") + header * packets("received", 0),
    )  # fmt: skip
    yield "conn", conn
    yield "dns", rows.filter(service="dns").select(
        *key, "proto", trans_id=col("number") // 16_384 % 65_536, rtt="duration", query="query", qclass=1,
        qclass_name=lit("C_INTERNET"), qtype=when(qtype_name="TXT").then(16).otherwise(1), qtype_name="qtype_name",
        rcode=when(rcode_name="NXDOMAIN").then(3).otherwise(0), rcode_name="rcode_name", AA=False, TC=False, RD=True,
        RA=True, Z=0, answers="answers", TTLs=when(col("answers") != "").then(float(_TTL_S)), rejected=False,
    )  # fmt: skip
    yield "http", rows.filter(service="http").select(
        *key, trans_depth=1, method="method", host=when(name="").then("server").otherwise("name"), uri="uri",
        referrer="referrer", version=lit("1.1"), user_agent="user_agent",
        request_body_len=when(method="POST").then(col("sent") - 200).otherwise(0),
        response_body_len=(col("received") - 200).clip(0), status_code=200, status_msg=lit("OK"),
        **({"resp_mime_types": "mime_type"} if "mime_type" in rows else {}),
    )  # fmt: skip
    is_old = col("code") % 4 == 0
    yield "ssl", rows.filter(service="ssl").select(
        *key, version=when(is_old).then(lit("TLSv12")).otherwise(lit("TLSv13")),
        cipher=when(is_old).then(lit("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256")).otherwise(lit("TLS_AES_128_GCM_SHA256")),
        curve=lit("x25519"), server_name="name", resumed=col("number") % 5 == 0, established=True,
    )  # fmt: skip
    yield "ssh", rows.filter(service="ssh").select(
        *key, version=2, auth_success="auth_success", auth_attempts=when("auth_success").then(1).otherwise(3),
        client=when(col("client").str.starts_with("10.")).then(lit("SSH-2.0-OpenSSH_9.5")).otherwise(lit("SSH-2.0-Go")),
        server=lit("SSH-2.0-OpenSSH_9.6"),
    )  # fmt: skip
    octets = [col("client").str.split(".").list.get(n).replace_strict(_HEX_OCTETS) for n in range(4)]
    yield "dhcp", rows.filter(service="dhcp").select(
        "ts", uids="uid", client_addr="client", server_addr="server",
        mac=pl.concat_str(lit("02:00"), *octets, separator=":"), host_name=pl.concat_str(lit("PC-"), *octets[1:]),
        domain=lit("corp.example"), assigned_addr="client", lease_time=28_800.0, msg_types=lit("REQUEST,ACK"),
    )  # fmt: skip
    if "calls" in rows:
        yield from _windows_logs(rows, key)


def _windows_logs(rows, key):
    """A connection may list its `calls` as "interface operation", and its `files` as "action|name|size|old name"."""
    in_turn = col("ts") + 0.05 * pl.int_range(1, pl.len() + 1).over("uid")
    calls = rows.drop_nulls("calls").explode("calls").with_columns(col("calls").str.split(" "), ts=in_turn)
    yield "dce_rpc", calls.select(*key, endpoint=col("calls").list[0], operation=col("calls").list[1])
    shares = rows.drop_nulls("share").with_columns(path=pl.format(r"\\\\{}\\{}", "server", "share"))
    yield "smb_mapping", shares.select(*key, "path", share_type=lit("DISK"))
    files = shares.explode("files").with_columns(col("files").str.split("|"), ts=in_turn)
    action, name, size, old_name = (col("files").list[number] for number in range(4))
    yield "smb_files", files.select(
        *key, action=action, path="path", name=name, size=size.cast(pl.Int64), prev_name=old_name
    )  # fmt: skip
    yield "kerberos", rows.drop_nulls("account").select(
        *key, request_type=lit("AS"), client=col("account") + "/CORP.EXAMPLE", service=lit("krbtgt/CORP.EXAMPLE"),
        success=True, cipher=lit("aes256-cts-hmac-sha1-96"),
    )  # fmt: skip
    yield "files", rows.drop_nulls("sha256").select(
        "ts", ("F" + col("uid").str.slice(1)).alias("fuid"), *key[1:], source=lit("HTTP"), mime_type="mime_type",
        is_orig=False, seen_bytes=col("received") - 200, sha256="sha256",
    )  # fmt: skip


def _write(path, name, log):
    log = log.with_columns(col(pl.Int32).cast(pl.Int64))
    types = [_SPECIAL_TYPES.get(field) or _ZEEK_TYPES[type(kind)] for field, kind in log.schema.items()]
    header = ["#separator \\x09", "#set_separator\t,", "#empty_field\t(empty)", "#unset_field\t-", f"#path\t{name}"]
    header += ["\t".join(["#fields", *log.columns]), "\t".join(["#types", *types]), ""]
    log = log.with_columns(col(pl.String).replace("", None), col(pl.Boolean).replace_strict({True: "T", False: "F"}))
    rows = log.write_csv(separator="\t", include_header=False, null_value="-", float_precision=6, quote_style="never")
    content = ("\n".join(header) + rows).encode()
    path.write_bytes(gzip.compress(content, 1, mtime=0) if path.suffix == ".gz" else content)
