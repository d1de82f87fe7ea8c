"""The narrowest matches that cover an attack, and the share of some traffic that they would drop."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from ipaddress import IPv4Network, IPv6Network, ip_network
from operator import or_

import numpy as np

from threatsift._util.arrays import HASH_MULTIPLIER, Array
from threatsift.detectors.ddos import vectors
from threatsift.tables.factorize import Numbering
from threatsift.traffic.addresses import make_address, split_address
from threatsift.traffic.flows.slices import ACCEPTS, CARRIES, FRAGMENT, NO_FLAGS_KNOWN, ODD_FLAGS, OPENS, PING, RESETS
from threatsift.traffic.packets.schema import ACK, ICMP, ICMPV6, RST, SYN, TCP, UDP

# Each from its first to its last value. None at all means any value.
Ranges = tuple[tuple[int, int], ...]
Network = IPv4Network | IPv6Network

# A condition is added only if it keeps this share of what its match is for.
_COVER = 0.99
_LEAST_SHARE, _MOST_MATCHES = 0.005, 12
_MOST_SOURCES, _MOST_VALUES = 4, 4
# Fewer senders that share a port merely have one socket each, and would take another when they start again.
_LEAST_SHARING_SOURCES = 10
_HIGH_PORTS = (1024, 65535)
# Ports drawn from the whole range are 98.4% high, and the low ones are where the services are.
_HIGH_PORTS_COVER = 0.97
_SIZE_STEP, _FULL_SIZE = 64, 1472
_OTHER = -1
# Each protocol that a match treats in a way of its own, and `_OTHER` for the rest.
_FAMILIES = np.where(np.isin(range(256), (TCP, UDP, ICMP, ICMPV6)), range(256), _OTHER)
_OTHER_PROTOCOLS = ((0, 0), (2, 5), (7, 16), (18, 57), (59, 255))
FLAG_NAMES = {SYN: "syn", ACK: "ack", RST: "rst"}
# The flags that each kind has, and those that it lacks.
_FLAGS = {
    OPENS: (SYN, ACK | RST),
    ACCEPTS: (SYN | ACK, RST),
    CARRIES: (ACK, SYN | RST),
    RESETS: (RST, 0),
    ODD_FLAGS: (0, SYN | ACK | RST),
}
_ECHO = {ICMP: ((8, 8),), ICMPV6: ((128, 128),)}
# IPv6 cannot work without "packet too big" and neighbour discovery.
_DISPENSABLE = {ICMP: (), ICMPV6: ((0, 1), (3, 129), (138, 255))}
_NOT_ECHO = {ICMP: ((0, 7), (9, 255)), ICMPV6: ((0, 1), (3, 127), (129, 129), (138, 255))}


@dataclass(frozen=True)
class Match:
    """The conditions that a packet must all meet to be dropped."""

    protocols: Ranges
    # Of flow slices; 0 for any kind but later fragments.
    kind: int
    src_ports: Ranges = ()
    dst_ports: Ranges = ()
    lengths: Ranges = ()
    icmp_types: Ranges = ()
    sources: tuple[Network, ...] = ()

    @property
    def flags(self) -> tuple[int, int]:
        return _FLAGS.get(self.kind, (0, 0))

    @property
    def is_fragment(self) -> bool:
        return self.kind == FRAGMENT


def fit_matches(attack: Array) -> list[Match]:
    """Fit a match for each protocol, kind of packet and reflected service, the largest first."""
    families = _FAMILIES[attack["protocol"]]
    services = np.where(attack["vector"] >= vectors.AMPLIFICATION, attack["src_port"], 0)
    keys = families << 32 | attack["kind"].astype(np.int64) << 16 | services
    ranked, sums = _rank_values(keys, attack["packets"])
    kept = ranked[: max(1, np.count_nonzero(sums[:_MOST_MATCHES] >= _LEAST_SHARE * sums.sum()))].tolist()
    sources = _cover_sources(attack)
    parts = ((attack if len(ranked) == 1 else attack[keys == key], key) for key in kept)
    matches = (_fit_match(rows, key >> 32, key >> 16 & 0xFFFF, key & 0xFFFF) for rows, key in parts)
    return list(dict.fromkeys(replace(match, sources=sources) for match in matches))


def _fit_match(rows: Array, protocol: int, kind: int, service: int) -> Match:
    is_logged = bool(rows["is_flow"].any())
    protocols = ((protocol, protocol),) if protocol != _OTHER else _cover_values(rows, "protocol") or _OTHER_PROTOCOLS
    # A log gives only the mean length, and some exporters count the link's header in it.
    lengths = () if is_logged else _cover_lengths(rows)
    if kind == FRAGMENT or protocol == _OTHER:
        return Match(protocols, kind, lengths=lengths)
    if protocol in _ECHO:
        types = _DISPENSABLE if is_logged else _ECHO if kind == PING else _NOT_ECHO
        return Match(protocols, 0 if is_logged else kind, lengths=lengths, icmp_types=types[protocol])
    src_ports = _cover_ports(rows, "src_port")
    if src_ports and not service and len(np.unique(_hash_sources(rows))) < _LEAST_SHARING_SOURCES:
        src_ports = ()
    kind = 0 if kind == NO_FLAGS_KNOWN else kind
    return Match(protocols, kind, src_ports, _cover_ports(rows, "dst_port"), lengths)


def _rank_values(values: Array, packets: Array) -> tuple[Array, Array]:
    """Return the distinct values and the packets of each, the commonest first."""
    if (values == values[0]).all():
        return values[:1], packets.sum(keepdims=True)
    numbering = Numbering(values)
    distinct, sums = values[numbering.firsts], numbering.sum_values(packets)
    order = np.lexsort([distinct, -sums.round(3)])
    return distinct[order], sums[order]


def _find_commonest(rows: Array, values: Array, most: int) -> list[int]:
    """Return the fewest values that cover the rows, or none if that takes more than `most`."""
    # Most columns of a flood hold very many values, which is quick to see.
    if _COVER * rows["packets"].sum() > most * _sum_busiest_bucket(values, rows["packets"]):
        return []
    ranked, sums = _rank_values(values, rows["packets"])
    needed = np.count_nonzero(sums.cumsum() < _COVER * sums.sum()) + 1
    # A few rows have few values, whatever the attack does.
    is_telling = needed == 1 or rows["in_slice"].sum() >= 10 * needed
    return sorted(ranked[:needed].tolist()) if needed <= most and is_telling else []


def _sum_busiest_bucket(values: Array, packets: Array) -> float:
    """Return a number of packets that no single value exceeds."""
    return float(np.bincount(values.astype(np.uint8), packets).max())


def _hash_sources(rows: Array) -> Array:
    return np.asarray(rows["src_high"] * HASH_MULTIPLIER + rows["src_low"])


def _cover_sources(rows: Array) -> tuple[Network, ...]:
    hashes = _hash_sources(rows)
    senders = (rows[(hashes == each).argmax()] for each in _find_commonest(rows, hashes, _MOST_SOURCES))
    return tuple(
        ip_network(make_address(*each)) for each in sorted(row[["src_high", "src_low"]].item() for row in senders)
    )


def _cover_values(rows: Array, column: str) -> Ranges:
    return tuple((value, value) for value in _find_commonest(rows, rows[column], _MOST_VALUES))


def _cover_ports(rows: Array, column: str) -> Ranges:
    values = _cover_values(rows, column)
    if values or column != "dst_port":
        return values
    return (_HIGH_PORTS,) if _measure_share(rows, rows[column] >= _HIGH_PORTS[0]) >= _HIGH_PORTS_COVER else ()


def _cover_lengths(rows: Array) -> Ranges:
    is_even = rows["smallest_bytes"] == rows["largest_bytes"]
    values = _cover_values(rows[is_even], "largest_bytes") if _measure_share(rows, is_even) >= _COVER else ()
    if values:
        return values
    # Rounded outwards, since later packets will vary as these do.
    least = _find_quantile(rows, "smallest_bytes", (1 - _COVER) / 2)
    most = _find_quantile(rows, "largest_bytes", (1 + _COVER) / 2)
    if least < _SIZE_STEP and most >= _FULL_SIZE:
        return ()
    return ((least // _SIZE_STEP * _SIZE_STEP, most // _SIZE_STEP * _SIZE_STEP + _SIZE_STEP - 1),)


def _find_quantile(rows: Array, column: str, share: float) -> int:
    order = rows[column].argsort()
    reached = rows["packets"][order].cumsum()
    return int(rows[column][order[reached.searchsorted(share * reached[-1])]])


def _measure_share(rows: Array, is_counted: Array) -> float:
    return float(rows["packets"].sum(where=is_counted) / rows["packets"].sum())


def measure_dropped_share(rows: Array, victim: Network, matches: Sequence[Match], at_most: bool) -> float | None:
    """Return the share of the packets that the matches would drop.

    A row may hold packets on both sides of a condition, and then counts as dropped only for `at_most`.
    """
    if not (len(rows) and rows["packets"].any()):
        return None
    hits = _join_masks(_find_hits(rows, match, at_most) for match in matches)
    return round(_measure_share(rows, hits & are_in_network(rows, "dst", victim)), 4)


def are_in_network(rows: Array, side: str, network: Network) -> Array:
    """Tell for each row whether the address on this side is in the network."""
    high, low = rows[f"{side}_high"], rows[f"{side}_low"]
    first_high, first_low = split_address(network.network_address)
    if network.prefixlen == network.max_prefixlen:
        return np.asarray((high == first_high) & (low == first_low))
    last_high, last_low = split_address(network.broadcast_address)
    return np.asarray((high >= first_high) & (high <= last_high) & (low >= first_low) & (low <= last_low))


def _find_hits(rows: Array, match: Match, at_most: bool) -> Array:
    kind, smallest, largest = rows["kind"], rows["smallest_bytes"], rows["largest_bytes"]
    hits: Array = kind == match.kind if match.kind else kind != FRAGMENT
    if at_most and any(match.flags):
        hits |= kind == NO_FLAGS_KNOWN
    for column, ranges in (("protocol", match.protocols), ("src_port", match.src_ports), ("dst_port", match.dst_ports)):
        if ranges:
            hits &= _join_masks((rows[column] >= first) & (rows[column] <= last) for first, last in ranges)
    if match.lengths and at_most:
        overlaps = _join_masks((largest >= first) & (smallest <= last) for first, last in match.lengths)
        hits &= overlaps | (rows["is_flow"] > 0)
    elif match.lengths:
        hits &= _join_masks((smallest >= first) & (largest <= last) for first, last in match.lengths)
    if match.sources:
        hits &= _join_masks(are_in_network(rows, "src", source) for source in match.sources)
    return hits


def _join_masks(masks: Iterable[Array]) -> Array:
    return reduce(or_, masks)
