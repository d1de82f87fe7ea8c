"""The narrowest matches that cover an attack, and the share of some traffic that they would drop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from ipaddress import IPv4Network, IPv6Network, ip_network

import polars as pl

from threatsift.detectors.ddos import vectors
from threatsift.traffic.addresses import address, within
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


def fit_matches(attack: pl.DataFrame) -> list[Match]:
    """Fit a match for each protocol, kind of packet and reflected service, the largest first."""
    is_known = pl.col("protocol").is_in([TCP, UDP, ICMP, ICMPV6])
    rows = attack.with_columns(
        family=pl.when(is_known).then(pl.col("protocol").cast(pl.Int16)).otherwise(_OTHER),
        service=pl.when(pl.col("vector") >= vectors.AMPLIFICATION).then("src_port").otherwise(0),
    )
    groups = rows.partition_by("family", "kind", "service", as_dict=True)
    ranked = sorted(groups, key=lambda key: (-round(groups[key]["packets"].sum()), key))[:_MOST_MATCHES]
    least = _LEAST_SHARE * float(rows["packets"].sum())
    kept = [key for key in ranked if key == ranked[0] or float(groups[key]["packets"].sum()) >= least]
    sources = tuple(
        ip_network(address(*each)) for each in _find_commonest(rows, ("src_high", "src_low"), _MOST_SOURCES)
    )
    return list(dict.fromkeys(replace(_fit_match(groups[key], *key), sources=sources) for key in kept))


def _fit_match(rows: pl.DataFrame, protocol: int, kind: int, service: int) -> Match:
    is_logged = bool(rows["is_flow"].max())
    protocols = ((protocol, protocol),) if protocol != _OTHER else _cover_values(rows, "protocol") or _OTHER_PROTOCOLS
    # A log gives only the mean length, and some exporters count the link's header in it.
    lengths = () if is_logged else _cover_lengths(rows)
    if kind == FRAGMENT or protocol == _OTHER:
        return Match(protocols, kind, lengths=lengths)
    if protocol in _ECHO:
        types = _DISPENSABLE if is_logged else _ECHO if kind == PING else _NOT_ECHO
        return Match(protocols, 0 if is_logged else kind, lengths=lengths, icmp_types=types[protocol])
    is_shared = service or rows.n_unique(["src_high", "src_low"]) >= _LEAST_SHARING_SOURCES
    src_ports = _cover_ports(rows, "src_port") if is_shared else ()
    kind = 0 if kind == NO_FLAGS_KNOWN else kind
    return Match(protocols, kind, src_ports, _cover_ports(rows, "dst_port"), lengths)


def _find_commonest(rows: pl.DataFrame, columns: Sequence[str], most: int) -> list[tuple[int, ...]]:
    """Return the fewest values that cover the rows, or none if that takes more than `most`."""
    sums = rows.group_by(columns).agg(pl.sum("packets")).sort(pl.col("packets").round(3), *columns, descending=True)
    needed = int((sums["packets"].cum_sum() < _COVER * float(sums["packets"].sum())).sum()) + 1
    # A few rows have few values, whatever the attack does.
    is_telling = needed == 1 or float(rows["in_slice"].sum()) >= 10 * needed
    return sorted(sums.head(needed).select(columns).rows()) if needed <= most and is_telling else []


def _cover_values(rows: pl.DataFrame, column: str) -> Ranges:
    return tuple((value, value) for (value,) in _find_commonest(rows, (column,), _MOST_VALUES))


def _cover_ports(rows: pl.DataFrame, column: str) -> Ranges:
    are_high = _measure_share(rows, pl.col(column) >= _HIGH_PORTS[0]) >= _HIGH_PORTS_COVER
    return _cover_values(rows, column) or ((_HIGH_PORTS,) if are_high and column == "dst_port" else ())


def _cover_lengths(rows: pl.DataFrame) -> Ranges:
    is_even = pl.col("smallest_bytes") == pl.col("largest_bytes")
    values = _cover_values(rows.filter(is_even), "largest_bytes") if _measure_share(rows, is_even) >= _COVER else ()
    if values:
        return values
    # Rounded outwards, since later packets will vary as these do.
    least = _find_quantile(rows, "smallest_bytes", (1 - _COVER) / 2)
    most = _find_quantile(rows, "largest_bytes", (1 + _COVER) / 2)
    if least < _SIZE_STEP and most >= _FULL_SIZE:
        return ()
    return ((least // _SIZE_STEP * _SIZE_STEP, most // _SIZE_STEP * _SIZE_STEP + _SIZE_STEP - 1),)


def _find_quantile(rows: pl.DataFrame, column: str, share: float) -> int:
    reached = pl.col("packets").cum_sum() >= share * pl.col("packets").sum()
    return int(rows.sort(column).filter(reached)[column][0])


def _measure_share(rows: pl.DataFrame, condition: pl.Expr) -> float:
    return float(rows.filter(condition)["packets"].sum()) / float(rows["packets"].sum())


def measure_dropped_share(rows: pl.DataFrame, victim: Network, matches: Sequence[Match], at_most: bool) -> float | None:
    """Return the share of the packets that the matches would drop.

    A row may hold packets on both sides of a condition, and then counts as dropped only for `at_most`.
    """
    if not rows["packets"].sum():
        return None
    hits = pl.any_horizontal(_is_hit(match, at_most) for match in matches)
    return round(_measure_share(rows, within("dst", str(victim)) & hits), 4)


def _is_hit(match: Match, at_most: bool) -> pl.Expr:
    kind, smallest, largest = pl.col("kind"), pl.col("smallest_bytes"), pl.col("largest_bytes")
    tests = [kind == match.kind if match.kind else kind != FRAGMENT]
    if at_most and any(match.flags):
        tests[0] |= kind == NO_FLAGS_KNOWN
    for column, ranges in (("protocol", match.protocols), ("src_port", match.src_ports), ("dst_port", match.dst_ports)):
        if ranges:
            tests.append(pl.any_horizontal(pl.col(column).is_between(*each) for each in ranges))
    if match.lengths and at_most:
        overlaps = ((largest >= first) & (smallest <= last) for first, last in match.lengths)
        tests.append(pl.any_horizontal(overlaps) | (pl.col("is_flow") > 0))
    elif match.lengths:
        tests.append(pl.any_horizontal((smallest >= first) & (largest <= last) for first, last in match.lengths))
    if match.sources:
        tests.append(within("src", *map(str, match.sources)))
    return pl.all_horizontal(tests)
