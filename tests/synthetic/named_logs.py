"""Zeek's DNS, HTTP and TLS logs for generated connections."""

import polars as pl

from tests.synthetic.beacons import beacon, write_log

RESOLVER = "10.1.0.53"
ENDS = ("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p")


def connections(*arguments, **fields):
    rows = beacon(*arguments, **fields)
    return rows.with_columns(uid=pl.format("C{}", pl.col("ts").hash()))


def with_fields(rows, **fields):
    return rows.select(*ENDS, **{name: pl.lit(value) for name, value in fields.items()})


def hellos(rows, name):
    return with_fields(rows, version="TLSv13", cipher="TLS_AES_128_GCM_SHA256", server_name=name, established=True)


def requests(rows, name, method="GET", uri="/status"):
    return with_fields(rows, method=method, host=name, uri=uri, user_agent="Mozilla/5.0", request_body_len=0)


def lookups(rows, name, address=None):
    """One before each connection, answered with its server or with `address`."""
    answer = pl.lit(address) if address else pl.col("id.resp_h")
    asked = with_fields(rows, proto="udp", trans_id=7, query=name, qtype=1, rcode=0)
    return asked.with_columns(
        pl.col("ts") - 0.05, answers=pl.concat_list(answer), **{"id.resp_h": pl.lit(RESOLVER), "id.resp_p": 53}
    )


def write_logs(folder, **logs):
    folder.mkdir(exist_ok=True)
    for name, parts in logs.items():
        write_log(folder / f"{name}.log", *(parts if isinstance(parts, list) else [parts]))
    return folder


def write_named(folder, *channels):
    """Write each name's connections, with a lookup and a hello for each."""
    return write_logs(
        folder,
        conn=[rows for _, rows in channels],
        ssl=[hellos(rows, name) for name, rows in channels],
        dns=[lookups(rows, name) for name, rows in channels],
    )
