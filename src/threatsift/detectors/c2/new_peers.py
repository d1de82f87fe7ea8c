"""What memory adds: a rare peer that is new to the network needs less evidence, and its check-ins add up over days.

An updater that polls slowly and steadily looks just like an implant, but it was there yesterday too.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.times import DAY_US
from threatsift.detectors.c2.evidence.connections import CLIENT, SERVER
from threatsift.detectors.c2.measures.rhythm import RHYTHM, measure_rhythms
from threatsift.detectors.c2.scoring import raise_scores, score_alone
from threatsift.detectors.c2.signs import grade_signs
from threatsift.detectors.c2.weights import Weights
from threatsift.tables.columns import Columns
from threatsift.tables.ramps import log_ramp
from threatsift.traffic.addresses import format_addresses

if TYPE_CHECKING:
    from threatsift.memory.view import MemoryView

col = pl.col
# A peer stays new for this long, and rare up to this many hosts.
_NEW_DAYS, _MOST_HOSTS = 14, 4
_MOST_BYTES = 30_000
# A person who visits a site each morning also keeps a rhythm, of a day.
_LONGEST_INTERVAL_S = 20 * 3600
# What these excuse is a timer, which a new peer does not earn.
_TIMERS = ("slow_timer", "scheduled", "long_schedule", "lookup_timer")
_WEIGHT = 1.0
_OF_CANDIDATES = (*CLIENT, *SERVER, "name", "is_unconfirmed", "beats")


class NewPeers:
    """Judges channels against the memory of the days before `time_us`."""

    def __init__(self, memory: MemoryView, time_us: int) -> None:
        self._memory, self._time_us = memory, time_us

    def find(self, channels: Columns) -> Array:
        """Tell which channels could be check-ins with a rare peer that came lately."""
        is_candidate = (~channels.is_popular | channels.is_unconfirmed) & ~(channels.is_local | channels.is_local_name)
        is_candidate &= (channels.swept == 0) & ~(channels.size > _MOST_BYTES)
        numbered = channels.select(*_OF_CANDIDATES).add(row=np.arange(len(channels)))
        rows = _add_texts(numbered.take(is_candidate).to_frame())
        known = self._memory.look_up(rows["peer_text"], self._time_us)
        rows = rows.select("row", "beats").hstack(known["site_first_us", "site_hosts"])
        first_us = col("site_first_us")
        # What was there on the memory's first day may be much older.
        days = (
            rows.filter(first_us >= self._time_us - _NEW_DAYS * DAY_US).select(first_us // DAY_US).to_series().unique()
        )
        late_days = [day for day in days if self._memory.count_days(day * DAY_US)]
        came_lately = (first_us // DAY_US).is_in(late_days) & (col("site_hosts") <= _MOST_HOSTS)
        rows = rows.filter(pl.when(first_us.is_null()).then(col("beats") >= 3).otherwise(came_lately))
        is_found = np.zeros(len(channels), bool)
        is_found[rows["row"].to_numpy()] = True
        return is_found

    def raise_scores(self, channels: pl.DataFrame, weights: Weights) -> pl.DataFrame:
        """Score again the scored channels that have such a peer. Each keeps the higher of its two scores."""
        new = _add_texts(channels.filter(self.find(Columns.from_frame(channels)), col("users") <= _MOST_HOSTS))
        # All the programs of a host that was switched off until today are new. The input may hold earlier days too.
        remembered = self._memory.read_loads(new["host"], self._time_us, _NEW_DAYS)["host"].unique()
        came_later = col("peer_first_us") - col("host_first_us") >= DAY_US
        new = new.filter(col("host").is_in(remembered.implode()) | came_later)
        if new.is_empty():
            return channels
        graded = grade_signs(Columns.from_frame(self._add_earlier_days(new)))
        # A page that polls while it is open does so for minutes, not for hours.
        lasting = log_ramp(graded.beats * graded.interval_s, 3600, 3 * 3600) * (
            graded.interval_s <= _LONGEST_INTERVAL_S
        )
        graded = graded.add(new_peer=lasting * graded.check_ins, score_alone=graded.score)
        graded = graded.add(**{name: graded[name] * (1 - lasting) for name in _TIMERS})
        new = raise_scores(score_alone(graded, weights).to_frame(), _WEIGHT * col("new_peer"))
        new = new.filter(col("new_peer") > 0, col("score") > col("score_alone"))
        others = channels.join(new, "channel", "anti")
        return pl.concat([others, new.drop("host", "peer_text", "score_alone")], how="diagonal_relaxed")

    def _add_earlier_days(self, channels: pl.DataFrame) -> pl.DataFrame:
        """Measure slow channels again together with their `earlier_visits`, where that shows more of a rhythm."""
        hours = self._memory.read_contacts(channels.select("host", peer="peer_text"), self._time_us)
        own = channels.select("channel", "host", "port", "protocol", peer="peer_text", began_us="first_us")
        hours = hours.join(own, ["host", "peer", "port", "protocol"]).filter(col("last_us") < col("began_us"))
        # Memory knows the first and the last connection of each hour, so it has all of a slow channel's.
        hours = hours.filter((col("count") <= 2).all().over("channel"))
        if hours.is_empty():
            return channels
        size = ((col("bytes_sent") + col("bytes_received")) / col("count")).filter(col("unsized") == 0)
        earlier = hours.group_by("channel").agg(
            earlier_s=col("first_us").append(col("last_us")).unique() / 1e6,
            earlier_visits=col("count").sum(),
            earlier_same_size=((size - size.median()).abs() <= 0.1 * size.median() + 16).mean(),
        )
        rows = earlier.join(channels["channel", "starts_s"], "channel")
        starts_s = rows.select(pl.concat_list("earlier_s", "starts_s").list.sort()).to_series()
        starts_us = (starts_s.explode().to_numpy() * 1e6).astype(np.int64)
        rhythms = measure_rhythms(starts_us, np.append(0, starts_s.list.len().cum_sum()).astype(np.int64)).to_frame()
        rows = rows.select("channel", "earlier_visits", same_size="earlier_same_size").hstack(rhythms)
        longer = rows.join(channels.select("channel", own="beats"), "channel").filter(col("beats") > col("own"))
        channels = channels.update(longer.select("channel", "same_size", *RHYTHM), on="channel")
        return channels.join(longer["channel", "earlier_visits"], "channel", "left")


def _add_texts(channels: pl.DataFrame) -> pl.DataFrame:
    """Add the `host` and the peer as the memory takes them."""
    server = format_addresses(channels["server_high"], channels["server_low"])
    return channels.with_columns(
        host=format_addresses(channels["client_high"], channels["client_low"]),
        peer_text=pl.when(~col("is_unconfirmed")).then("name").fill_null(server),
    )
