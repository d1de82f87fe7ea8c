"""Joining flooded seconds into one incident per victim and attack.

Seconds are first summed into pieces of ten, aligned to the epoch. Pieces that reach the threshold
chain into an incident, and weaker ones next to it join in. The order of arrival makes no difference.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors.ddos.thinning import SAMPLED_BELOW

PIECE_S = 10
# An attack is over after this many pieces without a flooded second.
QUIET_PIECES = 6

# Sources are counted exactly up to here, and beyond that estimated from the smallest hashes (±0.4%).
_SAMPLE_SIZE = 1 << 16
_TOP = 256
_MAX_SECONDS = 4096
_MAX_WEAK_PIECES = 5000
_KEYS = ("on_prefix", "high", "low", "piece")

Key = TypeVar("Key", bound=Hashable)


class Target(NamedTuple):
    """An address, or with `on_prefix` a block, whose number is then in `low`."""

    on_prefix: bool
    high: int
    low: int


@dataclass
class Incident:
    target: Target
    # The pieces from the first to the last that reached the threshold; for a weak piece, itself.
    first_piece: int
    last_piece: int
    first_us: int
    last_us: int
    strength: float
    packets: float
    ip_bytes: float
    # Sum over the packets of the unsolicited share of their vector and second.
    unsolicited: float
    # The target's packet rate before the attack, where known.
    usual_rate: float | None
    source_sample: Array
    is_sampled: bool
    # Whether it was seen in a flow log, which does not time each packet.
    is_logged: bool = False
    # One packet in this many was seen, at worst.
    sampling: int = 1
    # Under `watch`, the clock's piece when the latest of its flow records came.
    heard_piece: int = 0
    per_second: dict[int, tuple[float, float]] = field(default_factory=dict)
    vector_strengths: dict[int, float] = field(default_factory=dict)
    # Packets by vector, by source, by (vector, destination port), by (vector, size) and by network.
    tallies: dict[str, Counter[Any]] = field(default_factory=partial(defaultdict, Counter))
    # Set when the incident is reported as open, after which its id must not change.
    identity: tuple[object, ...] | None = None

    @property
    def quiet_after(self) -> int:
        """The piece after which it is over, unless more comes."""
        return max(self.last_piece, self.heard_piece) + QUIET_PIECES + 1

    @property
    def sources(self) -> int:
        complete_below = SAMPLED_BELOW if self.is_sampled else 2**64
        if len(self.source_sample) == _SAMPLE_SIZE:
            complete_below = min(complete_below, int(self.source_sample[-1]))
        return round(int(np.count_nonzero(self.source_sample < complete_below)) * 2**64 / complete_below)

    def absorb(self, other: "Incident") -> None:
        if other.first_us < self.first_us:
            self.first_us, self.usual_rate = other.first_us, other.usual_rate
        self.last_us, self.strength = max(self.last_us, other.last_us), max(self.strength, other.strength)
        self.is_sampled |= other.is_sampled
        self.is_logged |= other.is_logged
        self.sampling, self.heard_piece = max(self.sampling, other.sampling), max(self.heard_piece, other.heard_piece)
        self.packets += other.packets
        self.ip_bytes += other.ip_bytes
        self.unsolicited += other.unsolicited
        self.identity = self.identity or other.identity
        self.source_sample = _smallest(np.concatenate([self.source_sample, other.source_sample]))
        for second, (packets, ip_bytes) in other.per_second.items():
            known = self.per_second.get(second, (0.0, 0.0))
            self.per_second[second] = (known[0] + packets, known[1] + ip_bytes)
        if len(self.per_second) > _MAX_SECONDS:
            self.per_second = _thinned(self.per_second)
        for vector, strength in other.vector_strengths.items():
            self.vector_strengths[vector] = max(self.vector_strengths.get(vector, 0), strength)
        for name, tally in other.tallies.items():
            self.tallies[name].update(tally)
            if len(self.tallies[name]) > 16 * _TOP:
                self.tallies[name] = Counter(dict(largest(self.tallies[name], 8 * _TOP)))


class Incidents:
    """The incidents and weak pieces of one timeline. `line` is the strength at which a piece alerts."""

    def __init__(self, line: float) -> None:
        self._line = line
        self.by_target: dict[Target, list[Incident]] = {}

    def add(self, pieces: Iterator[Incident]) -> int:
        """Returns how many weak pieces were forgotten to make room."""
        arrived = defaultdict(list)
        for piece in pieces:
            arrived[piece.target].append(piece)
        for target, new in arrived.items():
            self.by_target[target] = self._joined(self.by_target.get(target, []) + new)
        weak = [piece for piece in self if not self.alerts(piece)]
        if len(weak) <= _MAX_WEAK_PIECES:
            return 0
        self.remove(sorted(weak, key=lambda piece: (piece.strength, piece.first_us))[: len(weak) // 2])
        return len(weak) // 2

    def __iter__(self) -> Iterator[Incident]:
        return (incident for incidents in self.by_target.values() for incident in incidents)

    def alerts(self, incident: Incident) -> bool:
        return incident.strength >= self._line

    def remove(self, incidents: list[Incident]) -> None:
        gone = set(map(id, incidents))
        for target in {incident.target for incident in incidents}:
            self.by_target[target] = [kept for kept in self.by_target[target] if id(kept) not in gone]
            if not self.by_target[target]:
                del self.by_target[target]

    def _joined(self, pieces: list[Incident]) -> list[Incident]:
        attacks = chained([piece for piece in pieces if self.alerts(piece)], QUIET_PIECES + 1)
        apart, ahead = [], iter(attacks)
        attack = next(ahead, None)
        for piece in chained([piece for piece in pieces if not self.alerts(piece)], 0):
            while attack and attack.last_piece + QUIET_PIECES < piece.first_piece:
                attack = next(ahead, None)
            if attack and piece.first_piece >= attack.first_piece - 1:
                attack.absorb(piece)
            else:
                apart.append(piece)
        return attacks + apart


def chained(pieces: list[Incident], reach: int) -> list[Incident]:
    """Join each piece to the one before it, if they have one target and lie at most `reach` apart."""
    chains: list[Incident] = []
    for piece in sorted(pieces, key=lambda piece: (piece.target, piece.first_piece)):
        if chains and chains[-1].target == piece.target and piece.first_piece <= chains[-1].last_piece + reach:
            chains[-1].absorb(piece)
            chains[-1].last_piece = max(chains[-1].last_piece, piece.last_piece)
        else:
            chains.append(piece)
    return chains


def pieces_of(rows: pl.DataFrame, heard_piece: int = 0) -> Iterator[Incident]:
    """Sum the rows of `judging.flooding` into pieces."""
    rows = rows.with_columns(
        high=pl.when("on_prefix").then(0).otherwise("dst_high"),
        low=pl.when("on_prefix").then("block").otherwise("dst_low"),
        piece=pl.col("second") // PIECE_S,
    )
    totals = rows.group_by(_KEYS).agg(
        pl.col("first_us").min(),
        pl.col("last_us", "strength").max(),
        pl.col("packets", "ip_bytes").sum(),
        unsolicited=(pl.col("packets") * pl.col("unsolicited_share")).sum(),
        usual_rate=pl.col("usual_rate").filter(pl.col("second") == pl.col("second").min()).max(),
        is_sampled=(pl.col("weight") > 1).any(),
        is_logged=(pl.col("is_flow") > 0).any(),
        sampling=pl.col("sampling").max() if "sampling" in rows else pl.lit(1),
        heard_piece=(pl.col("is_flow") > 0).any().cast(pl.Int64) * heard_piece,
        source_sample=pl.col("source"),
    )
    pieces = {}
    for fields, hashes in zip(totals.drop("source_sample").iter_rows(named=True), totals["source_sample"], strict=True):
        *target, piece = (fields.pop(name) for name in _KEYS)
        pieces[*target, piece] = Incident(
            Target(*target), piece, piece, source_sample=_smallest(hashes.to_numpy()), **fields
        )
    for *key, second, packets, ip_bytes in rows.group_by(*_KEYS, "second").agg(pl.sum("rate", "byte_rate")).iter_rows():
        pieces[tuple(key)].per_second[second] = (packets, ip_bytes)
    for *key, vector, strength in rows.group_by(*_KEYS, "vector").agg(pl.max("strength")).iter_rows():
        pieces[tuple(key)].vector_strengths[vector] = strength
    for name, columns in _TALLIES.items():
        # A sampled source stands for others in the totals, but not in the list of sources.
        packets = pl.col("packets") / (pl.col("weight") if name == "sources" else 1)
        sums = rows.drop_nulls(columns).group_by(*_KEYS, *columns).agg(packets.sum())
        order = [pl.col("packets").round(3), *columns]
        top = pl.struct(*columns, "packets").top_k_by(order, _TOP, reverse=[False] + [True] * len(columns))
        for *key, entries in sums.group_by(_KEYS).agg(top).iter_rows():
            tally = {tuple(entry[column] for column in columns): entry["packets"] for entry in entries}
            pieces[tuple(key)].tallies[name].update(tally)
    return iter(pieces.values())


_TALLIES = {
    "vectors": ("vector",),
    "sources": ("src_high", "src_low"),
    "ports": ("vector", "dst_port"),
    "sizes": ("size",),
    "networks": ("network",),
    "protocols": ("protocol",),
}


def largest(tally: Counter[Key], count: int) -> list[tuple[Key, int]]:
    """As `most_common`, but ties fall the same way whatever the order of arrival."""
    return sorted(tally.items(), key=lambda item: (-round(item[1], 3), item[0]))[:count]


def _smallest(hashes: Array) -> Array:
    ordered = np.sort(hashes)
    return np.array(ordered[np.append(True, ordered[1:] != ordered[:-1])][:_SAMPLE_SIZE])


def _thinned(per_second: dict[int, tuple[float, float]]) -> dict[int, tuple[float, float]]:
    """Keep the busier of every two seconds, which keeps the peak; the latest may still grow."""
    seconds = sorted(per_second)
    old, recent = seconds[:-PIECE_S], seconds[-PIECE_S:]
    busier = (max(old[at : at + 2], key=per_second.__getitem__) for at in range(0, len(old), 2))
    return {second: per_second[second] for second in (*busier, *recent)}
