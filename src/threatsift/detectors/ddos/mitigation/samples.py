"""Samples of an attack and of its victim's usual traffic.

The draws have no seed, so any split of the input gives the same samples.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import draw_seed, find_slot, fingerprint, kernel, make_hash_table, mix, step
from threatsift._util.times import SECOND_US
from threatsift.detectors.ddos.mitigation.sample_rows import ATTACK_ROW, ATTACK_ROWS, TRAITS, USUAL_ROW, keep_highest
from threatsift.detectors.ddos.packets.incidents import PIECE_S, TARGET, Incident, Target
from threatsift.tables.factorize import Numbering, number_rows
from threatsift.tables.records import to_frame, to_records
from threatsift.traffic.flows.slices import CARRIES, OPENS

_SPAN_US = 300 * SECOND_US
_USUAL_ROWS, _MAX_RECENT_ROWS = 3000, 400_000
# Slices kept of one second: for each address, for all addresses alike, and for all by their share of the packets.
_FOR_EACH, _FOR_ALL, _BY_SHARE = 32, 512, 256

_SCHEMA = dict(to_frame(np.empty(0, USUAL_ROW)).schema)
_TOTAL = np.dtype([("key", "u8"), ("packets", "f4"), ("receivers", "u4")])


def add_attack_samples(pieces: Iterable[Incident], rows: pl.DataFrame, line: float) -> Iterator[Incident]:
    """Sample the seconds that reach the line, with their weaker vectors. The rows are those of `add_pieces`.

    A piece gets the rows of highest priority: a row's packets over a draw (Duffield, Lund and Thorup, 2007).
    """
    is_strong = rows["strength"] >= line
    if not is_strong.all():
        seconds = number_rows(rows, *TARGET, "second")
        rows = rows.filter((seconds.sum_values(is_strong.to_numpy()) > 0)[seconds.numbers])
    draws = np.empty(rows.height)
    sources, ports, times_us = (rows[name].to_numpy().astype(np.uint64) for name in ("src_low", "src_port", "first_us"))
    _draw_rows(sources, ports, times_us, draws)
    priorities = rows["packets"].to_numpy() / draws
    owners = number_rows(rows, *TARGET, "piece")
    keys = rows[*TARGET, "piece"][owners.firsts].iter_rows()
    places = np.split(np.argsort(owners.numbers, kind="stable"), np.bincount(owners.numbers).cumsum())
    groups = dict(zip(keys, places, strict=False))
    in_slice = (pl.col("packets") / pl.col("weight")).clip(1)
    records = to_records(rows.with_columns(in_slice=in_slice, priority=priorities), ATTACK_ROW)
    for piece in pieces:
        group = groups.get((*piece.target, piece.first_piece))
        if group is not None:
            piece.attack = keep_highest(records.take(group))
        yield piece


def get_attack_sample(incident: Incident) -> Array:
    """Return the sample of the attack. In each row, `packets` is the number that it stands for."""
    rows = incident.attack
    if len(rows) > ATTACK_ROWS:
        least = rows["priority"].min()
        rows = np.delete(rows, rows["priority"].argmin())
        rows["packets"] = rows["packets"].clip(least)
    return _split_by_flags(rows)


def get_usual_sample(incident: Incident) -> Array:
    """Return the sample of what the victim received before the attack."""
    return np.empty(0, USUAL_ROW) if incident.usual is None else _split_by_flags(incident.usual)


def _split_by_flags(rows: Array) -> Array:
    """Split each whole logged connection into one SYN and the rest, which are ACKs."""
    is_whole = rows["kind"] == OPENS | CARRIES
    if not is_whole.any():
        return rows
    opens, carries = rows[is_whole], rows[is_whole]
    opens["kind"], opens["packets"] = OPENS, opens["packets"] / opens["in_slice"]
    carries["kind"], carries["packets"] = CARRIES, carries["packets"] - opens["packets"]
    return np.concatenate([rows[~is_whole], opens, carries])


class RecentTraffic:
    """A bounded sample of what each address received in the last five minutes, floods apart."""

    def __init__(self) -> None:
        self.rows = pl.DataFrame(schema=_SCHEMA)

    def add(self, rows: pl.DataFrame) -> None:
        self.rows = pl.concat([self.rows, rows])

    def sample(self, slices: Array, due: Array, receivers: Numbering, flooded: pl.DataFrame | None) -> None:
        """Sample the slices that are `due`, but for flooded seconds. `receivers` numbers them by address and second."""
        chances, totals = np.zeros(len(slices), np.float32), np.zeros(len(receivers), np.float32)
        seconds = make_hash_table(len(receivers), _TOTAL)
        _draw_slices(slices, due, receivers.numbers, draw_seed(), seconds, totals, chances)
        taken = np.flatnonzero(chances > 0)
        rows, packets = to_frame(slices, (*TRAITS, "packets"), taken), pl.col("packets").cast(pl.Float64)
        rows = rows.with_columns(in_slice=packets, packets=packets / pl.Series(chances[taken]))
        if flooded is not None:
            keys = ("dst_high", "dst_low", "second")
            rows = rows.with_columns(second=pl.col("first_us") // SECOND_US)
            flooded = flooded[keys][number_rows(flooded, *keys).firsts]
            rows = rows.join(flooded, on=keys, how="anti", maintain_order="left")
        self.add(rows.select(*_SCHEMA))

    def hand_over(self, alerts: Iterable[Incident]) -> None:
        """Give each new alert what its victim received before it."""
        new = [incident for incident in alerts if incident.usual is None]
        if not new:
            return
        rows = to_records(
            self.rows.filter(_is_to_any([incident.target for incident in new])).sort("dst_low"), USUAL_ROW
        )
        lows = rows["dst_low"].copy()
        for incident in new:
            own = _pick_target(rows, lows, incident.target)
            # The second before the first flooded one may hold the attack's beginning.
            until_us = (incident.first_us // SECOND_US - 1) * SECOND_US
            incident.usual = _thin_out(own[(own["first_us"] >= until_us - _SPAN_US) & (own["first_us"] < until_us)])

    def forget(self, now_s: int) -> None:
        """Drop the rows that are too far from this second to be of use."""
        # Copying the table each second would cost more than the rows that it frees.
        if self.rows.n_chunks() > 16 or self.rows.height > _MAX_RECENT_ROWS:
            is_near = (pl.col("first_us") - now_s * SECOND_US).abs() <= _SPAN_US + 3 * PIECE_S * SECOND_US
            self.rows = self.rows.filter(is_near).tail(_MAX_RECENT_ROWS * 3 // 4).rechunk()


def _is_to_any(targets: list[Target]) -> pl.Expr:
    high, low = pl.col("dst_high"), pl.col("dst_low")
    numbers = pl.Series([target.low for target in targets], dtype=pl.UInt64).implode()
    return low.is_in(numbers) | (pl.when(high == 0).then(low).otherwise(high) // 65536).is_in(numbers)


def _pick_target(rows: Array, lows: Array, target: Target) -> Array:
    """Pick the rows to one target. They are sorted by `lows`, the low halves of their destinations."""
    if target.on_prefix:
        return np.asarray(rows[np.where(rows["dst_high"] == 0, lows, rows["dst_high"]) >> np.uint64(16) == target.low])
    low = np.uint64(target.low)
    own = rows[lows.searchsorted(low) : lows.searchsorted(low, "right")]
    return np.asarray(own[own["dst_high"] == target.high])


def _thin_out(rows: Array) -> Array:
    """Take rows at even steps of their summed packets, which keeps the share of each protocol and kind."""
    if len(rows) <= _USUAL_ROWS:
        return rows
    rows = rows[np.lexsort([rows[name] for name in reversed(_SCHEMA)])]
    stride = rows["packets"].sum() / _USUAL_ROWS
    rows["packets"] = stride * np.diff((rows["packets"].cumsum() / stride).round(), prepend=0)
    return np.asarray(rows[rows["packets"] > 0])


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
            if not key or flow_slice.first_us // SECOND_US != latest_s:  # neighbours mostly share their second
                latest_s = flow_slice.first_us // SECOND_US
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
