"""Joining flooded seconds into one incident per victim and attack.

Seconds are first summed into pieces of ten, aligned to the epoch. Pieces that reach the threshold
chain into an incident, and weaker ones next to it join in. The order of arrival makes no difference.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from heapq import nsmallest
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors.ddos.mitigation.sample_rows import ATTACK_ROW, keep_highest
from threatsift.detectors.ddos.packets.source_sampling import SAMPLED_BELOW
from threatsift.tables.factorize import Numbering, number_rows

PIECE_S = 10
# An attack is over after this many pieces without a flooded second.
QUIET_PIECES = 6

# Sources are counted exactly up to here, and beyond that estimated from the smallest hashes (±0.4%).
_SAMPLE_SIZE = 1 << 16
_TOP = 256
_MAX_SECONDS = 4096
_MAX_WEAK_PIECES = 5000
TARGET = ("on_prefix", "high", "low")
_KEYS = (*TARGET, "piece")

Key = TypeVar("Key", bound=Hashable)


class Target(NamedTuple):
    """An address. With `on_prefix` it is a /16 or /48, whose number is then in `low`."""

    on_prefix: bool
    high: int
    low: int


@dataclass
class Incident:
    """The totals of one attack on one target, or of one piece of it."""

    target: Target
    # The pieces from the first to the last that reached the threshold; for a weak piece, itself.
    first_piece: int
    last_piece: int
    first_us: int
    last_us: int
    # Its highest rate over the rate that a flood needs.
    strength: float
    packets: float
    ip_bytes: float
    # Sum over the packets of the unsolicited share of their vector and second.
    unsolicited: float
    # The target's packet rate before the attack, where known.
    usual_rate: float | None
    # The smallest hashes of its senders, and whether only some senders were looked at.
    source_sample: Array
    is_sampled: bool
    # The number of the input in which it began.
    source: int = 0
    # Whether it was seen in a flow log, which does not time each packet.
    is_logged: bool = False
    # One packet in this many was seen, at worst.
    sampling: int = 1
    # Under `watch`, the clock's piece when the latest of its flow records came.
    heard_piece: int = 0
    per_second: dict[int, tuple[float, float]] = field(default_factory=dict)
    vector_strengths: dict[int, float] = field(default_factory=dict)
    # Packets by vector, by source, by (vector, destination port), by size, by network, by protocol and by exporter.
    counts: dict[str, Counter[Any]] = field(default_factory=partial(defaultdict, Counter))
    # A sample of its packets and, once it alerts, one of what the target received before.
    attack: Array = field(default_factory=partial(np.empty, 0, ATTACK_ROW))
    usual: Array | None = None
    # Set when the incident is first reported, after which its id must not change.
    identity: tuple[object, ...] | None = None
    # The clock's piece and the number of packets when this run last reported it.
    reported: tuple[int, float] | None = None

    @property
    def last_open_piece(self) -> int:
        """The last piece in which it still counts as going on, unless more comes."""
        return max(self.last_piece, self.heard_piece) + QUIET_PIECES + 1

    @property
    def sources(self) -> int:
        """The number of its senders, which is an estimate if they are very many."""
        complete_below = SAMPLED_BELOW if self.is_sampled else 2**64
        if len(self.source_sample) == _SAMPLE_SIZE:
            complete_below = min(complete_below, int(self.source_sample[-1]))
        return round(int(np.count_nonzero(self.source_sample < complete_below)) * 2**64 / complete_below)

    def absorb(self, other: "Incident") -> None:
        """Add the totals of another incident on the same target."""
        if other.first_us < self.first_us:
            self.first_us, self.usual_rate, self.source = other.first_us, other.usual_rate, other.source
        self.last_us, self.strength = max(self.last_us, other.last_us), max(self.strength, other.strength)
        self.is_sampled |= other.is_sampled
        self.is_logged |= other.is_logged
        self.sampling, self.heard_piece = max(self.sampling, other.sampling), max(self.heard_piece, other.heard_piece)
        self.packets += other.packets
        self.ip_bytes += other.ip_bytes
        self.unsolicited += other.unsolicited
        self.identity = self.identity or other.identity
        self.source_sample = _keep_smallest(np.concatenate([self.source_sample, other.source_sample]))
        self.attack = keep_highest(np.concatenate([self.attack, other.attack]))
        self.usual = other.usual if self.usual is None else self.usual
        for second, (packets, ip_bytes) in other.per_second.items():
            known = self.per_second.get(second, (0.0, 0.0))
            self.per_second[second] = (known[0] + packets, known[1] + ip_bytes)
        if len(self.per_second) > _MAX_SECONDS:
            self.per_second = _halve_seconds(self.per_second)
        for vector, strength in other.vector_strengths.items():
            self.vector_strengths[vector] = max(self.vector_strengths.get(vector, 0), strength)
        for name, counter in other.counts.items():
            self.counts[name].update(counter)
            if len(self.counts[name]) > 16 * _TOP:
                self.counts[name] = Counter(dict(list_largest(self.counts[name], 8 * _TOP)))


class Incidents:
    """The incidents and weak pieces of one timeline. `line` is the strength at which a piece alerts."""

    def __init__(self, line: float) -> None:
        self._line = line
        self.by_target: dict[Target, list[Incident]] = {}

    def add(self, pieces: Iterator[Incident]) -> int:
        """Join the pieces to their incidents, and return how many weak pieces were forgotten to make room."""
        arrived = defaultdict(list)
        for piece in pieces:
            arrived[piece.target].append(piece)
        for target, new in arrived.items():
            self.by_target[target] = self._join(self.by_target.get(target, []) + new)
        weak = [piece for piece in self if not self.is_alert(piece)]
        if len(weak) <= _MAX_WEAK_PIECES:
            return 0
        self.remove(sorted(weak, key=lambda piece: (piece.strength, piece.first_us))[: len(weak) // 2])
        return len(weak) // 2

    def __iter__(self) -> Iterator[Incident]:
        return (incident for incidents in self.by_target.values() for incident in incidents)

    def is_alert(self, incident: Incident) -> bool:
        """Tell whether the incident reaches the line."""
        return incident.strength >= self._line

    def remove(self, incidents: list[Incident]) -> None:
        """Forget these incidents."""
        gone = set(map(id, incidents))
        for target in {incident.target for incident in incidents}:
            self.by_target[target] = [kept for kept in self.by_target[target] if id(kept) not in gone]
            if not self.by_target[target]:
                del self.by_target[target]

    def _join(self, pieces: list[Incident]) -> list[Incident]:
        """Chain the alerting pieces of one target into attacks, and add to each the weak pieces beside it."""
        attacks = chain_pieces([piece for piece in pieces if self.is_alert(piece)], QUIET_PIECES + 1)
        apart, ahead = [], iter(attacks)
        attack = next(ahead, None)
        for piece in chain_pieces([piece for piece in pieces if not self.is_alert(piece)], 0):
            while attack and attack.last_piece + QUIET_PIECES < piece.first_piece:
                attack = next(ahead, None)
            if attack and piece.first_piece >= attack.first_piece - 1:
                attack.absorb(piece)
            else:
                apart.append(piece)
        return attacks + apart


def chain_pieces(pieces: list[Incident], reach: int) -> list[Incident]:
    """Join each piece to the one before it, if they have one target and lie at most `reach` apart."""
    chains: list[Incident] = []
    for piece in sorted(pieces, key=lambda piece: (piece.target, piece.first_piece)):
        if chains and chains[-1].target == piece.target and piece.first_piece <= chains[-1].last_piece + reach:
            chains[-1].absorb(piece)
            chains[-1].last_piece = max(chains[-1].last_piece, piece.last_piece)
        else:
            chains.append(piece)
    return chains


def add_pieces(rows: pl.DataFrame) -> pl.DataFrame:
    """Add the columns `TARGET` and `piece` to the rows of `judging.find_floods`."""
    return rows.with_columns(
        high=pl.when("on_prefix").then(0).otherwise("dst_high"),
        low=pl.when("on_prefix").then("block").otherwise("dst_low"),
        piece=pl.col("second") // PIECE_S,
    )


def sum_into_pieces(rows: pl.DataFrame, heard_piece: int = 0) -> Iterator[Incident]:
    """Sum the rows of `add_pieces`. There are many, so they are first summed into the few parts that differ."""
    numbering = number_rows(rows, *TARGET, "second", "vector", "network", "protocol")
    parts = _sum_parts(rows, numbering)
    owners = number_rows(parts, *_KEYS).numbers
    parts = parts.with_columns(owner=owners)
    totals = parts.group_by("owner", maintain_order=True).agg(
        pl.col(_KEYS).first(),
        pl.col("first_us").min(),
        pl.col("source").get(pl.col("first_us").arg_min()),
        pl.col("last_us", "strength").max(),
        pl.col("packets", "ip_bytes", "unsolicited").sum(),
        usual_rate=pl.col("usual_rate").filter(pl.col("second") == pl.col("second").min()).max(),
        is_sampled=(pl.col("weight") > 1).any(),
        is_logged=(pl.col("is_flow") > 0).any(),
        sampling=pl.col("sampling").max() if "sampling" in rows else pl.lit(1),
        heard_piece=(pl.col("is_flow") > 0).any().cast(pl.Int64) * heard_piece,
    )
    rows = rows.with_columns(owner=owners[numbering.numbers])
    # A sampled source stands for others in the totals, but not in the list of sources.
    sources = _sum_packets(rows.with_columns(pl.col("packets") / pl.col("weight")), "sender", "src_high", "src_low")
    samples = sources.group_by("owner").agg("sender").sort("owner")["sender"]
    pieces = []
    for fields, hashes in zip(totals.drop("owner").iter_rows(named=True), samples, strict=True):
        *target, piece = (fields.pop(name) for name in _KEYS)
        pieces.append(
            Incident(Target(*target), piece, piece, source_sample=_keep_smallest(hashes.to_numpy()), **fields)
        )
    for owner, second, *rates in parts.group_by("owner", "second").agg(pl.sum("rate", "byte_rate")).iter_rows():
        pieces[owner].per_second[second] = tuple(rates)
    for owner, vector, strength in parts.group_by("owner", "vector").agg(pl.max("strength")).iter_rows():
        pieces[owner].vector_strengths[vector] = strength
    counts = {
        "vectors": _sum_packets(parts, "vector"),
        "sources": sources.drop("sender"),
        "ports": _sum_packets(rows, "vector", "dst_port"),
        "sizes": _sum_packets(rows["owner", "size", "packets"].drop_nulls(), "size"),
        "networks": _sum_packets(parts, "network"),
        "protocols": _sum_packets(parts, "protocol"),
    }
    if "exporter" in rows:
        counts["exporters"] = rows.drop_nulls("exporter").group_by("owner", "exporter").agg(pl.sum("packets"))
    for name, sums in counts.items():
        for piece, counter in zip(pieces, _split_by_owner(_keep_largest(sums), len(pieces)), strict=True):
            piece.counts[name] = counter
    return iter(pieces)


def _split_by_owner(sums: pl.DataFrame, owners: int) -> Iterator[Counter[Any]]:
    """Yield each owner's packets by the other columns."""
    sums = sums.sort("owner")
    keys, packets = sums.drop("owner", "packets").rows(), sums["packets"].to_list()
    for start, end in pairwise(sums["owner"].to_numpy().searchsorted(np.arange(owners + 1)).tolist()):
        yield Counter(dict(zip(keys[start:end], packets[start:end], strict=True)))


def _sum_parts(rows: pl.DataFrame, parts: Numbering) -> pl.DataFrame:
    highest = ("last_us", "strength", "weight", "is_flow", *(["sampling"] if "sampling" in rows else []))
    columns = {
        **rows[*_KEYS, "second", "vector", "network", "protocol", "usual_rate", "source"][parts.firsts].to_dict(),
        **{name: parts.sum_values(rows[name].to_numpy()) for name in ("packets", "ip_bytes", "rate", "byte_rate")},
        **{name: parts.reduce(np.maximum, rows[name].to_numpy()) for name in highest},
        "first_us": parts.reduce(np.minimum, rows["first_us"].to_numpy()),
        "unsolicited": parts.sum_values(rows["packets"].to_numpy() * rows["unsolicited_share"].to_numpy()),
    }
    return pl.DataFrame(columns)


def _sum_packets(rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Sum the packets by `owner` and these columns."""
    groups = number_rows(rows, "owner", *columns)
    return rows["owner", *columns][groups.firsts].hstack(
        [pl.Series("packets", groups.sum_values(rows["packets"].to_numpy()))]
    )


def _keep_largest(sums: pl.DataFrame) -> pl.DataFrame:
    """Keep each owner's largest sums. Ties fall the same way whatever the order of arrival."""
    if np.bincount(sums["owner"].to_numpy()).max(initial=0) <= _TOP:
        return sums
    columns = sums.columns[1:-1]
    order, reverse = [pl.col("packets").round(3), *columns], [False] + [True] * len(columns)
    top = pl.col(*columns, "packets").top_k_by(order, _TOP, reverse=reverse)
    return sums.group_by("owner").agg(top).explode(*columns, "packets")


def list_largest(counter: Counter[Key], count: int) -> list[tuple[Key, int]]:
    """List the largest counts as `most_common` does, but with ties in an order that does not depend on arrival."""
    ranks = np.fromiter(counter.values(), float, len(counter)).round(3) * -1
    return [(key, counter[key]) for _, key in nsmallest(count, list(zip(ranks.tolist(), counter, strict=True)))]


def _keep_smallest(hashes: Array) -> Array:
    ordered = np.sort(hashes)
    return np.array(ordered[np.append(True, ordered[1:] != ordered[:-1])][:_SAMPLE_SIZE])


def _halve_seconds(per_second: dict[int, tuple[float, float]]) -> dict[int, tuple[float, float]]:
    """Keep the busier of every two seconds, which keeps the peak. The latest all stay, since they may still grow."""
    seconds = sorted(per_second)
    old, recent = seconds[:-PIECE_S], seconds[-PIECE_S:]
    busier = (max(old[at : at + 2], key=per_second.__getitem__) for at in range(0, len(old), 2))
    return {second: per_second[second] for second in (*busier, *recent)}
