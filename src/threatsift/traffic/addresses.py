"""IP addresses between text and the two 64-bit halves in which they are stored."""

import ipaddress
import socket
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, kernel, parser
from threatsift.traffic.packets.schema import IPV4_PREFIX

PRIVATE = (
    "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "fc00::/7",
    "fe80::/10", "::1",
)  # fmt: skip
_DOT, _ZERO, _NEWLINE = b".0\n"
_LOW_64_BITS = (1 << 64) - 1


def make_address(high: int, low: int) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Make an address of its two halves."""
    if high == 0 and low >> 32 == 0xFFFF:
        return ipaddress.IPv4Address(low & 0xFFFFFFFF)
    return ipaddress.IPv6Address(high << 64 | low)


def split_address(value: ipaddress.IPv4Address | ipaddress.IPv6Address) -> tuple[int, int]:
    """Split an address into its two halves."""
    number = int(value) | (IPV4_PREFIX if value.version == 4 else 0)
    return number >> 64, number & _LOW_64_BITS


def is_ipv4(high: pl.Expr, low: pl.Expr) -> pl.Expr:
    """Mark the addresses that are IPv4, which are stored in their mapped form."""
    return (high == 0) & (low // (1 << 32) == 0xFFFF)


def format_addresses(high: pl.Series, low: pl.Series) -> pl.Series:
    """Write addresses as text."""
    lows = low.to_numpy(writable=True)  # a read-only array would need a kernel of its own
    lines = np.empty(16 * len(lows) + 1, np.uint8)
    length = _write_dotted(lows, lines)
    text = pl.read_csv(lines[:length].tobytes(), has_header=False, schema={"": pl.String}, raise_if_empty=False)
    formatted = text.to_series()
    ipv6 = np.flatnonzero((high.to_numpy() != 0) | (lows >> 32 != 0xFFFF))
    if len(ipv6):
        packed = np.stack([high.to_numpy()[ipv6], lows[ipv6]], axis=1).astype(">u8").tobytes()
        spelled = [socket.inet_ntop(socket.AF_INET6, packed[at : at + 16]) for at in range(0, len(packed), 16)]
        formatted = formatted.scatter(ipv6, spelled)
    return formatted


def parse_addresses(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the two halves of each address. Both are null where the text is no address."""
    text = text.cast(pl.String).fill_null("").str.strip_chars()
    lows = np.empty(len(text), np.uint64)
    joined = np.frombuffer(text.str.join("").item().encode(), np.uint8)
    _read_dotted(joined, text.str.len_bytes().to_numpy(writable=True), lows)
    high, low = pl.zeros(len(lows), pl.UInt64, eager=True), pl.Series(lows)
    others = np.flatnonzero(lows == 0)
    if len(others):
        rest = text.gather(others)
        spellings = rest.unique()
        parsed = [parse_ipv6(spelling) for spelling in spellings]
        for half, column in enumerate((high, low)):
            values = pl.Series([pair and pair[half] for pair in parsed], dtype=pl.UInt64)
            column.scatter(others, rest.replace_strict(spellings, values))
    return high, low


def parse_ipv6(text: str) -> tuple[int, int] | None:
    """Return the two halves of an IPv6 address, which may have brackets or a zone, or None if it is none."""
    try:
        packed = socket.inet_pton(socket.AF_INET6, text.strip("[]").partition("%")[0])
    except (OSError, ValueError):
        return None
    return int.from_bytes(packed[:8]), int.from_bytes(packed[8:])


@kernel
def _write_dotted(lows: Array, lines: Array) -> int:
    at = 0
    for low in lows:
        for shift in (24, 16, 8, 0):
            octet = int64(low) >> shift & 255
            # Written always and kept when needed: random addresses defeat branch prediction.
            lines[at] = _ZERO + octet // 100
            at += octet >= 100
            lines[at] = _ZERO + octet // 10 % 10
            at += octet >= 10
            lines[at] = _ZERO + octet % 10
            lines[at + 1] = _DOT if shift else _NEWLINE
            at += 2
    return at


@parser
def parse_dotted(text: Array, start: int, end: int) -> Any:
    """Return the low half of the IPv4 address in this part of a text, or 0 if it is none."""
    value = octet = digits = dots = 0
    for at in range(start, end):
        digit = int64(text[at]) - _ZERO
        if 0 <= digit <= 9 and digits < 3:
            octet, digits = octet * 10 + digit, digits + 1
        elif text[at] == _DOT and digits and octet < 256:
            value, octet, digits, dots = value << 8 | octet, 0, 0, dots + 1
        else:
            return 0
    return IPV4_PREFIX | value << 8 | octet if dots == 3 and digits and octet < 256 else 0


@parser
def _read_dotted(text: Array, lengths: Array, lows: Array) -> None:
    """Parse IPv4 addresses that lie end to end; anything else becomes 0."""
    start = 0
    for number in range(len(lengths)):
        lows[number] = parse_dotted(text, start, start + lengths[number])
        start += lengths[number]


@lru_cache
def is_within(side: str, *networks: str) -> pl.Expr:
    """Tell whether the address in the columns `{side}_high` and `{side}_low` is in one of the networks."""
    high, low, tests = pl.col(f"{side}_high"), pl.col(f"{side}_low"), []
    for ends in _list_ranges(networks):
        bounds = [pl.lit(half, pl.UInt64) for half in ends]
        tests.append(high.is_between(bounds[0], bounds[2]) & low.is_between(bounds[1], bounds[3]))
    return pl.any_horizontal(tests)


def are_within(high: Array, low: Array, *networks: str) -> Array:
    """Tell which addresses in these two arrays of halves are in one of the networks."""
    found, is_short = np.zeros(len(low), bool), high == 0
    has_long = not is_short.all()
    for first_high, first_low, last_high, last_low in _list_ranges(networks):
        if last_high == 0:
            found |= is_short & (low >= first_low) & (low <= last_low)
        elif has_long or first_high == 0:
            found |= (high >= first_high) & (high <= last_high) & (low >= first_low) & (low <= last_low)
    return found


def is_ours(address_halves: tuple[int, ...], inside: Sequence[str]) -> bool:
    """Tell whether one address is private or in one of the user's networks."""
    return any(ends[:2] <= address_halves <= ends[2:] for ends in _list_ranges((*PRIVATE, *inside)))


@lru_cache
def _list_ranges(networks: tuple[str, ...]) -> list[tuple[int, ...]]:
    return [
        (*split_address(network[0]), *split_address(network[-1])) for network in map(ipaddress.ip_network, networks)
    ]


def is_private(side: str) -> pl.Expr:
    """Mark the rows whose address on this side is in a private range."""
    return is_within(side, *PRIVATE)


def is_inside(side: str, networks: Sequence[str]) -> pl.Expr:
    """Tell whether it is known to be ours: private, in one of the user's networks, or local by the log's word."""
    is_ours = is_private(side) | pl.col(f"{side}_is_local").fill_null(False)
    return is_ours | is_within(side, *networks) if networks else is_ours


def format_endpoint(high: int, low: int, port: int) -> str:
    """Write an address and a port, with brackets around an IPv6 address."""
    host = make_address(high, low)
    return f"{host}:{port}" if host.version == 4 else f"[{host}]:{port}"
