"""From prepared batches of flows and events to the records of the history's tables."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.memory.history.record_ids import hash_records
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.records.needs import Kind
from threatsift.tables.records import make_nulls, or_zero
from threatsift.traffic.events import CONNECTION, NO_SUCH_NAME
from threatsift.traffic.packets.schema import RST, SYN

col = pl.col
TABLE_OF_KIND: dict[Kind, str] = {
    "flows": "contacts",
    "dns": "lookups",
    "http": "requests",
    "tls": "tls",
    "downloads": "downloads",
    "leases": "machines",
    "ssh": "contacts",
}
_LONGEST_TEXT = 1000


def extract_records(batch: FlowBatch | EventBatch) -> pl.DataFrame:
    """Return a row for each record, with its table's columns, `time_us`, a `hash` and the number of its `source`.

    Few connections have a name yet, so they also have the `client_port`, by which it is found.
    """
    if isinstance(batch, FlowBatch):
        return _extract_connections(batch.flows)
    extractors = {
        "dns": _extract_lookups,
        "http": _extract_requests,
        "tls": _extract_hellos,
        "downloads": _extract_downloads,
        "leases": _extract_machines,
        "ssh": _extract_logins,
    }
    return extractors[batch.kind](batch.events)


def _extract_connections(flows: pl.DataFrame) -> pl.DataFrame:
    ends, host_is_dst = _find_ends(flows, flows["src_is_server"].to_numpy())
    times_us = flows["start_us"].to_numpy()
    # Sampled counts are scaled, so that they can be compared with those of other days and exporters.
    rate = or_zero(flows["sampling"]).clip(1).astype(np.int64) if "sampling" in flows else 1
    sizes: dict[str, Array] = {}
    for unit, names in {"bytes": ("src_bytes", "dst_bytes"), "packets": ("fwd_packets", "bwd_packets")}.items():
        of_src, of_dst = (or_zero(flows[name]) * rate for name in names)
        sizes[f"{unit}_sent"], sizes[f"{unit}_received"] = _swap(host_is_dst, of_src, of_dst)
    is_refused = (or_zero(flows["bwd_tcp_flags"]) & (RST | SYN) == RST) & (or_zero(flows["dst_bytes"]) == 0)
    # A count that was not recorded is NaN here, and equals nothing.
    is_silent = flows["bwd_packets"].to_numpy() == 0
    outcomes = {
        "unanswered": is_silent | is_refused,
        "unsized": flows["src_bytes"].is_null(),
        "time_us": times_us,
        "hash": _hash_sockets(times_us, ends),
        "source": _get_sources(flows),
        "name": flows["name"] if "name" in flows else make_nulls(flows.height),
    }
    return pl.DataFrame(ends | sizes | outcomes)


def _extract_lookups(events: pl.DataFrame) -> pl.DataFrame:
    is_query = events["is_query"].fill_null(True)
    columns = {
        "name": events["query"],
        "answers": events["answers"].list.join(" "),
        "is_unknown_name": events["response_code"].eq_missing(NO_SUCH_NAME),
        "count": is_query,
    }
    return _extract_events(events, columns, events["query"], or_zero(events["query_type"]) * 2 + is_query.to_numpy())


def _extract_requests(events: pl.DataFrame) -> pl.DataFrame:
    events = events.filter(pl.any_horizontal(col("method", "host", "uri").is_not_null()))
    columns = {"name": events["host"], **events["method", "uri", "user_agent"].to_dict()}
    return _extract_events(events, columns | {"status": events["status"].fill_null(0)}, events["uri"])


def _extract_hellos(events: pl.DataFrame) -> pl.DataFrame:
    events = events.filter(pl.any_horizontal(col("server_name", "ja3", "ja4").is_not_null()))
    return _extract_events(events, {"name": events["server_name"], **events["ja3", "ja4"].to_dict()})


def _extract_downloads(events: pl.DataFrame) -> pl.DataFrame:
    events = events.drop_nulls("sha256")
    return _extract_events(
        events, {"name": make_nulls(events.height), **events["url", "sha256"].to_dict()}, events["sha256"]
    )


def _extract_logins(events: pl.DataFrame) -> pl.DataFrame:
    """Count the logins in a server's own log as connections. A monitor names the client's software, and logs flows."""
    events = events.filter(col("client").is_null() & col("auth_success").is_not_null())
    unknown = dict.fromkeys(("src_bytes", "dst_bytes", "fwd_packets", "bwd_tcp_flags"), pl.lit(None, pl.Int64))
    # A refused login counts as unanswered, as an attempt that a firewall denies does.
    answers = pl.when(~col("auth_success")).then(pl.lit(0, pl.Int64))
    flows = events.with_columns(**unknown, bwd_packets=answers, start_us="time_us", src_is_server=False)
    return _extract_connections(flows).drop("client_port")


def _extract_machines(events: pl.DataFrame) -> pl.DataFrame:
    missing = {name: pl.lit(None, dtype) for name, dtype in CONNECTION.items() if name not in events}
    events = events.drop_nulls("host_name").with_columns(**missing, dst_is_local=False)
    return _extract_events(
        events, {"name": make_nulls(events.height), "machine": events["host_name"]}, events["host_name"]
    )


def _extract_events(
    events: pl.DataFrame, columns: Mapping[str, pl.Series], text: pl.Series | None = None, *numbers: Array
) -> pl.DataFrame:
    """Put the table's own columns beside the ends. `text` and `numbers` tell events on one socket apart."""
    ends, _ = _find_ends(events, np.zeros(events.height, bool))
    times_us = events["time_us"].to_numpy()
    common = {"time_us": times_us, "hash": _hash_sockets(times_us, ends, text, *numbers)}
    del ends["client_port"]
    texts = {name: _shorten(column) for name, column in columns.items() if column.dtype == pl.String}
    return pl.DataFrame({**ends, **common, "source": _get_sources(events), **columns, **texts})


def _find_ends(rows: pl.DataFrame, src_is_server: Array) -> tuple[dict[str, Array], Array]:
    """Return the columns of the host and the peer, and whether the host is each row's `dst`."""
    src_is_local, dst_is_local = (or_zero(rows[f"{side}_is_local"]) for side in ("src", "dst"))
    # A web server's own log does not name the server, which is ours.
    is_own_log = rows["dst_low"].is_null().to_numpy() if "method" in rows else False
    client_is_local, server_is_local = _swap(src_is_server, src_is_local, dst_is_local | is_own_log)
    is_inbound = server_is_local & ~client_is_local
    host_is_dst = src_is_server != is_inbound
    ends = {"is_inbound": is_inbound, "protocol": or_zero(rows["protocol"])}
    ends["host_is_local"], ends["peer_is_local"] = _swap(is_inbound, client_is_local, server_is_local)
    ends["client_port"], ends["port"] = _swap(src_is_server, or_zero(rows["src_port"]), or_zero(rows["dst_port"]))
    for half in ("high", "low"):
        of_src, of_dst = (or_zero(rows[f"{side}_{half}"]) for side in ("src", "dst"))
        ends[f"host_{half}"], ends[f"peer_{half}"] = _swap(host_is_dst, of_src, of_dst)
    return ends, host_is_dst


def _swap(is_swapped: Array, one: Array, other: Array) -> tuple[Array, Array]:
    if not is_swapped.any():
        return one, other
    return np.where(is_swapped, other, one), np.where(is_swapped, one, other)


def _hash_sockets(times_us: Array, ends: Mapping[str, Array], text: pl.Series | None = None, *more: Array) -> Array:
    """Hash each record so that it does not matter which end is the host, since `--inside` may change that."""
    addresses = [ends[f"host_{half}"] + ends[f"peer_{half}"] for half in ("high", "low")]
    smaller = np.minimum(ends["host_low"], ends["peer_low"])
    ports = (ends["port"].astype(np.int64) + ends["client_port"]) << 8 | ends["protocol"]
    return hash_records([times_us, *addresses, smaller, ports, *more], text)


def _shorten(texts: pl.Series) -> pl.Series:
    return texts.str.head(_LONGEST_TEXT) if (texts.str.len_bytes() > _LONGEST_TEXT).any() else texts


def _get_sources(rows: pl.DataFrame) -> Array:
    return or_zero(rows["source"]).astype(np.uint32) if "source" in rows else np.zeros(rows.height, np.uint32)
