"""Connections in Zeek's own format, which are most of most inputs, read without making text of their cells.

The flows are exactly those of `dialect.Zeek`, which reads every block that holds anything unusual.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.inputs.logs.columns import MAX_DURATION_US, OTHER_PROTOCOL
from threatsift.inputs.logs.services import encode_service
from threatsift.inputs.logs.zeek.dialect import STATE_HISTORIES, TRUTHS, parse_history
from threatsift.inputs.tables.numbers import NULL_WORDS
from threatsift.inputs.tables.regular_rows import (
    ADDRESS,
    COUNT,
    ID,
    IGNORED,
    SECONDS,
    UNSET,
    WORD,
    RegularRows,
    split_regular_rows,
)
from threatsift.traffic import services
from threatsift.traffic.addresses import parse_ipv6
from threatsift.traffic.flows.schema import SCHEMA
from threatsift.traffic.packets.schema import ICMP, IPV4_PREFIX, LATEST_TIME_US, SYN, TCP, UDP

_COUNTS = {
    **{name: name for name in ("fwd_packets", "bwd_packets", "fwd_ip_bytes", "bwd_ip_bytes")},
    "fwd_payload_bytes": "orig_bytes",
    "bwd_payload_bytes": "resp_bytes",
}
_KINDS = {
    **dict.fromkeys((*_COUNTS.values(), "src_port", "dst_port", "missed_bytes", "ip_proto"), COUNT),
    **dict.fromkeys(("start", "duration"), SECONDS),
    **dict.fromkeys(("src", "dst"), ADDRESS),
    **dict.fromkeys(("protocol", "state", "history", "service", "local_orig", "local_resp"), WORD),
    **dict.fromkeys(("uid", "community_id"), ID),
}
_REQUIRED = {"start", "src", "src_port", "dst", "dst_port", "protocol", "state"}
_PROTOCOLS = {"tcp": TCP, "udp": UDP, "icmp": ICMP, "unknown_transport": OTHER_PROTOCOL}
_NUMPY_TYPES = {pl.Int64: "i8", pl.UInt64: "u8", pl.UInt16: "u2", pl.UInt8: "u1", pl.Boolean: "?"}
_NULLS = {name: pl.Series(name, [None], dtype) for name, dtype in SCHEMA.items()}


def read_regular_flows(
    block: bytes, fields: Sequence[str], names: Mapping[str, str], logs_service: bool
) -> pl.DataFrame | None:
    """Return a flow for each row, or None if any is unusual. `names` has the field of each of the dialect's roles."""
    columns = {role: fields.index(name) for role, name in names.items() if name in fields}
    if not columns.keys() >= _REQUIRED or logs_service != ("service" in columns):
        return None
    kinds = {column: _KINDS[role] for role, column in columns.items()}
    rows = split_regular_rows(block, [kinds.get(column, IGNORED) for column in range(len(fields))])
    flows = _read_endpoints(rows, columns) if rows else None
    if not rows or not flows:
        return None
    flows |= _read_measures(rows, columns, flows["protocol"])
    series = {name: _build_series(name, values) for name, values in flows.items()}
    series |= {role: rows.read_ids(columns[role]) for role in ("uid", "community_id") if role in columns}
    count = len(flows["protocol"])
    return pl.DataFrame(
        {name: series[name] if name in series else _NULLS[name].new_from_index(0, count) for name in SCHEMA}
    )


def _read_endpoints(rows: RegularRows, columns: Mapping[str, int]) -> dict[str, Array] | None:
    """Read the start, the protocol and both endpoints, or return None unless every row has them all."""
    start_us, protocol = rows.values[columns["start"]], rows.map_words(columns["protocol"], _PROTOCOLS.get)
    if start_us.min() == UNSET or start_us.max() > LATEST_TIME_US or protocol.min() == UNSET:
        return None
    flows, has_ports = {"start_us": start_us, "protocol": protocol}, (protocol == TCP) | (protocol == UDP)
    for side in ("src", "dst"):
        ports, halves = rows.values[columns[f"{side}_port"]], _read_addresses(rows, columns[side])
        if not halves or ports.min() == UNSET or ports.max() > 65_535 or ports[protocol == OTHER_PROTOCOL].any():
            return None
        flows |= {f"{side}_high": halves[0], f"{side}_low": halves[1], f"{side}_port": ports * has_ports}
    if "ip_proto" in columns:
        number = rows.values[columns["ip_proto"]]
        flows["protocol"] = np.where((protocol == OTHER_PROTOCOL) & (number >= 0) & (number < 256), number, protocol)
    return flows


def _read_addresses(rows: RegularRows, column: int) -> tuple[Array, Array] | None:
    low = rows.values[column].view(np.uint64)
    high = np.zeros(len(low), np.uint64)
    words = rows.list_words(column)
    if words:
        parsed = list(map(parse_ipv6, words.values()))
        if None in parsed:
            return None
        table = np.empty((max(words) + 1, 2), np.uint64)
        table[list(words)] = np.array(parsed, np.uint64)
        is_word = low < IPV4_PREFIX
        high[is_word], low[is_word] = table[low[is_word]].T
    return high, low


def _read_measures(rows: RegularRows, columns: Mapping[str, int], protocol: Array) -> dict[str, Array]:
    def numbers(role: str) -> Array:
        return rows.values[columns[role]] if role in columns else np.full(len(protocol), UNSET)

    flows = {name: numbers(role) for name, role in _COUNTS.items()}
    flows["duration_us"] = np.minimum(np.maximum(numbers("duration"), 0), MAX_DURATION_US)
    both = rows.map_words(columns["state"], lambda state: _pack_flags(STATE_HISTORIES.get(state.upper(), "")))
    if "history" in columns:
        logged = rows.map_words(columns["history"], _pack_flags)
        both = np.where(logged == UNSET, both, logged)
    is_tcp, sent = protocol == TCP, both >> 8  # which leaves `UNSET` as it is
    flows |= {"fwd_tcp_flags": sent * is_tcp, "bwd_tcp_flags": np.where(both == UNSET, UNSET, both & 255) * is_tcp}
    for name, role in (("src_is_local", "local_orig"), ("dst_is_local", "local_resp")):
        if role in columns:
            flows[name] = rows.map_words(columns[role], TRUTHS.get)
    if "service" in columns:
        codes = rows.map_words(columns["service"], lambda name: None if name in NULL_WORDS else encode_service(name))
        has_payload = (flows["fwd_payload_bytes"] > 0) | (flows["bwd_payload_bytes"] > 0)
        from_start = (protocol == UDP) | ((sent != UNSET) & (sent & SYN > 0))
        is_unknown = (codes == UNSET) & has_payload & from_start & (numbers("missed_bytes") <= 0)
        flows["service"] = np.where(is_unknown, services.UNKNOWN, codes)
    return flows


def _pack_flags(history: str) -> int | None:
    """Return the flags that were sent in the upper byte, and those that were received in the lower."""
    return None if history in NULL_WORDS else parse_history(history) << 8 | parse_history(history.swapcase())


def _build_series(name: str, values: Array) -> pl.Series:
    # A copy, or whoever keeps one column would keep them all.
    series = pl.Series(name, values.astype(_NUMPY_TYPES[SCHEMA[name]]))
    return series.scatter(np.flatnonzero(values == UNSET), None) if values.min() == UNSET else series
