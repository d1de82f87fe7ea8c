"""Samples of an attack and of its victim's usual traffic. Both are kept among an incident's counts.

The draws have no seed, so any split of the input gives the same samples.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import empty_table, find_slot, fingerprint, kernel, mix, random_seed, step
from threatsift.detectors.ddos.packets.incidents import PIECE_S, TARGET, Incident, Target
from threatsift.tables.factorize import Numbering, by_columns
from threatsift.traffic.flows.slices import CARRIES, FLOW_SLICE, OPENS
from threatsift.traffic.records import to_frame

_SECOND_US = 1_000_000
_SPAN_US = 300 * _SECOND_US
_ATTACK_ROWS, _USUAL_ROWS, _MAX_RECENT_ROWS = 1000, 3000, 400_000
# Slices kept of one second: for each address, for all addresses alike, and for all by their share of the packets.
_FOR_EACH, _FOR_ALL, _BY_SHARE = 32, 512, 256

_TRAITS = (
    "protocol", "kind", "src_port", "dst_port", "smallest_bytes", "largest_bytes", "is_flow",
    "src_high", "src_low", "dst_high", "dst_low",
)  # fmt: skip
_SCHEMA = dict(to_frame(np.empty(0, FLOW_SLICE), (*_TRAITS, "first_us")).schema)
# The packets of the slice itself, and those that it stands for.
_SCHEMA |= {"in_slice": pl.Float64(), "packets": pl.Float64()}
_TOTAL = np.dtype([("key", "u8"), ("packets", "f4"), ("receivers", "u4")])


def add_attack_samples(pieces: Iterable[Incident], rows: pl.DataFrame, line: float) -> Iterator[Incident]:
    """Sample the seconds that reach the line, with their weaker vectors. The rows are those of `add_pieces`.

    A piece gets the rows of highest priority: a row's packets over a draw (Duffield, Lund and Thorup, 2007).
    """
    is_strong = rows["strength"] >= line
    if not is_strong.all():
        seconds = by_columns(rows, *TARGET, "second")
        rows = rows.filter((seconds.sums(is_strong.to_numpy()) > 0)[seconds.numbers])
    draws = np.empty(rows.height)
    sources, ports, times_us = (rows[name].to_numpy().astype(np.uint64) for name in ("src_low", "src_port", "first_us"))
    _draw_rows(sources, ports, times_us, draws)
    priorities = rows["packets"].to_numpy() / draws
    owners = by_columns(rows, *TARGET, "piece")
    keys = rows[*TARGET, "piece"][owners.firsts].iter_rows()
    places = np.split(np.argsort(owners.numbers, kind="stable"), np.bincount(owners.numbers).cumsum())
    groups = dict(zip(keys, places, strict=False))
    in_slice = (pl.col("packets") / pl.col("weight")).clip(1)
    rows = rows.with_columns(in_slice=in_slice).select(*_SCHEMA, "vector", priority=priorities)
    for piece in pieces:
        if (group := groups.get((*piece.target, piece.first_piece))) is not None:
            top = group[np.argpartition(-priorities[group], min(_ATTACK_ROWS, len(group) - 1))[: _ATTACK_ROWS + 1]]
            for *row, priority in rows[top].iter_rows():
                piece.counts["attack"][tuple(row)] += priority
        yield piece


def get_attack_sample(incident: Incident) -> pl.DataFrame:
    """Return the sample of the attack. In each row, `packets` is the number that it stands for."""
    top = incident.counts["attack"].most_common(_ATTACK_ROWS + 1)
    least = top.pop()[1] if len(top) > _ATTACK_ROWS else 0
    rows = pl.DataFrame([row for row, _ in top], _SCHEMA | {"vector": pl.UInt32()}, orient="row")
    return _split_by_flags(rows.with_columns(pl.col("packets").clip(least)))


def get_usual_sample(incident: Incident) -> pl.DataFrame:
    rows = [(*row, packets) for row, packets in incident.counts["usual"].items()]
    return _split_by_flags(pl.DataFrame(rows, _SCHEMA, orient="row"))


def _split_by_flags(rows: pl.DataFrame) -> pl.DataFrame:
    """Split each whole logged connection into one SYN and the rest, which are ACKs."""
    is_whole, kind = pl.col("kind") == OPENS | CARRIES, rows.schema["kind"]
    whole, first = rows.filter(is_whole), pl.col("packets") / pl.col("in_slice")
    opens = whole.with_columns(kind=pl.lit(OPENS, kind), packets=first)
    carries = whole.with_columns(kind=pl.lit(CARRIES, kind), packets=pl.col("packets") - first)
    return pl.concat([rows.filter(~is_whole), opens, carries])


class RecentTraffic:
    """A bounded sample of what each address received in the last five minutes, floods apart."""

    def __init__(self) -> None:
        self.rows = pl.DataFrame(schema=_SCHEMA)

    def add(self, rows: pl.DataFrame) -> None:
        self.rows = pl.concat([self.rows, rows])

    def note(self, slices: Array, due: Array, receivers: Numbering, flooded: pl.DataFrame | None) -> None:
        """Sample the slices that are `due`, but for flooded seconds. `receivers` numbers them by address and second."""
        chances, totals = np.zeros(len(slices), np.float32), np.zeros(len(receivers), np.float32)
        seconds = empty_table(len(receivers), _TOTAL)
        _draw_slices(slices, due, receivers.numbers, random_seed(), seconds, totals, chances)
        taken = np.flatnonzero(chances > 0)
        rows, packets = to_frame(slices, (*_TRAITS, "first_us", "packets"), taken), pl.col("packets").cast(pl.Float64)
        rows = rows.with_columns(in_slice=packets, packets=packets / pl.Series(chances[taken]))
        if flooded is not None:
            keys = ("dst_high", "dst_low", "second")
            rows = rows.with_columns(second=pl.col("first_us") // _SECOND_US)
            flooded = flooded[keys][by_columns(flooded, *keys).firsts]
            rows = rows.join(flooded, on=keys, how="anti", maintain_order="left")
        self.add(rows.select(*_SCHEMA))

    def hand_over(self, alerts: Iterable[Incident]) -> None:
        """Give each new alert what its victim received before it."""
        for incident in alerts:
            if "usual" not in incident.counts:
                # The second before the first flooded one may hold the attack's beginning.
                until_us = (incident.first_us // _SECOND_US - 1) * _SECOND_US
                is_before = pl.col("first_us").is_between(until_us - _SPAN_US, until_us, closed="left")
                incident.counts["usual"] = _thin_out(self.rows.filter(is_before, _is_to(incident.target)))

    def forget(self, now_s: int) -> None:
        # Copying the table each second would cost more than the rows that it frees.
        if self.rows.n_chunks() > 16 or self.rows.height > _MAX_RECENT_ROWS:
            is_near = (pl.col("first_us") - now_s * _SECOND_US).abs() <= _SPAN_US + 3 * PIECE_S * _SECOND_US
            self.rows = self.rows.filter(is_near).tail(_MAX_RECENT_ROWS * 3 // 4).rechunk()


def _is_to(target: Target) -> pl.Expr:
    high, low = pl.col("dst_high"), pl.col("dst_low")
    if target.on_prefix:
        return pl.when(high == 0).then(low).otherwise(high) // 65536 == pl.lit(target.low, pl.UInt64)
    return (high == pl.lit(target.high, pl.UInt64)) & (low == pl.lit(target.low, pl.UInt64))


def _thin_out(rows: pl.DataFrame) -> Counter[Any]:
    """Take rows at even steps of their summed packets, which keeps the share of each protocol and kind."""
    rows = rows.sort(rows.columns)
    if rows.height > _USUAL_ROWS:
        stride = rows["packets"].sum() / _USUAL_ROWS
        steps = (pl.col("packets").cum_sum() / stride).round()
        rows = rows.with_columns(packets=stride * (steps - steps.shift(fill_value=0))).filter(pl.col("packets") > 0)
    counter: Counter[Any] = Counter()
    for *row, packets in rows.iter_rows():
        counter[tuple(row)] += packets
    return counter


@step
def _draw(source: Any, port: Any, time_us: Any) -> Any:
    """Return a number above 0 and at most 1, which is always the same for these values."""
    return ((mix(mix(mix(1, source), port), time_us) >> np.uint64(32)) + 1) / 2**32


@kernel
def _draw_rows(sources: Array, ports: Array, times_us: Array, draws: Array) -> None:
    for number in range(len(draws)):
        draws[number] = _draw(sources[number], ports[number], times_us[number])


@kernel
def _draw_slices(
    slices: Array, due: Array, receivers: Array, seed: Any, seconds: Array, totals: Array, chances: Array
) -> None:
    """Set the chance with which each slice was taken, for those that were."""
    for is_drawing in (False, True):
        latest_s, key, second = -1, np.uint64(0), seconds[0]
        for number in range(len(slices)):
            if not due[number]:
                continue
            flow_slice, receiver = slices[number], receivers[number]
            if not key or flow_slice.first_us // _SECOND_US != latest_s:  # neighbours mostly share their second
                latest_s = flow_slice.first_us // _SECOND_US
                key = fingerprint(seed, latest_s)
                second = seconds[find_slot(seconds, key)]
            if is_drawing:
                quota, by_share = min(_FOR_EACH, _FOR_ALL / second.receivers), _BY_SHARE / second.packets
                draw, total = _draw(flow_slice.src_low, flow_slice.src_port, flow_slice.first_us), totals[receiver]
                chance = min(flow_slice.packets * max(quota / total, min(by_share, _FOR_EACH / total)), 1)
                chances[number] = chance if draw <= chance else 0
            else:
                second.key = key
                second.receivers += totals[receiver] == 0
                second.packets += flow_slice.packets
                totals[receiver] += flow_slice.packets
