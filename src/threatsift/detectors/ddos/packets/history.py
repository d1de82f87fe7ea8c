"""What each address received in the last minutes, so that a second can be set against its own past."""

import numpy as np
import polars as pl

from threatsift.detectors.ddos.packets.remembered import RememberedLoads
from threatsift.detectors.ddos.packets.rules import MANY_SOURCES
from threatsift.tables.factorize import Numbering, hash_rows
from threatsift.tables.grouping import filter_rows

_SPAN_S = 300
_LEAST_SECONDS = 10
_MAX_ROWS = 2_000_000
_ADDRESS = ("dst_high", "dst_low")
_KEYS = (*_ADDRESS, "second")


class LoadHistory:
    """Holds the packets that each address received in each second, and the unanswered `datagrams` among them.

    Where sampled traffic has been shrunk, each of its seconds stands for `step_s` real ones.
    """

    def __init__(self, remembered: RememberedLoads | None = None, step_s: int = 1) -> None:
        self._remembered, self._step_s = remembered, step_s
        schema = {"dst_high": pl.UInt64, "dst_low": pl.UInt64, "second": pl.Int64, "packets": pl.Float32}
        schema["datagrams"] = pl.Float32
        self.loads = pl.DataFrame(schema=schema)

    def add(self, loads: pl.DataFrame, replacing: bool = False) -> None:
        """Add totals of seconds. With `replacing`, they take the place of any that are known for the same seconds."""
        if "datagrams" not in loads:  # as the first release saved them
            loads = loads.with_columns(datagrams="packets")
        known = self.loads
        if replacing and loads.height:
            recent = np.flatnonzero(known["second"].to_numpy() >= loads["second"].to_numpy().min())
            keys = hash_rows([np.append(known[name].to_numpy()[recent], loads[name].to_numpy()) for name in _KEYS])
            is_kept = np.ones(known.height, bool)
            is_kept[recent] = Numbering(keys[len(recent) :]).find(keys[: len(recent)]) < 0
            known = filter_rows(known, is_kept)
        self.loads = pl.concat([known, loads])

    def forget(self, now_s: int) -> int:
        """Drop what is too old to matter. If too much is left, drop the quietest seconds too and return how many."""
        self.loads = self.loads.filter((pl.col("second") - now_s).abs() <= _SPAN_S + 2)
        needed = self.loads.height
        if needed > _MAX_ROWS:
            self.loads = self.loads.top_k(_MAX_ROWS * 3 // 4, by="packets")
        return needed - self.loads.height

    def add_usual_rate(self, groups: pl.DataFrame) -> pl.DataFrame:
        """Add the median rates of each group's address before its second, which are null if little is known.

        `was_quiet` says that the address got next to nothing until now, while others' traffic was being seen.
        """
        loads = self.loads.join(groups, on=_ADDRESS, how="semi")
        seconds = pl.concat([loads, groups[_KEYS]], how="diagonal")
        seconds = seconds.group_by(_KEYS).agg(pl.col("packets", "datagrams").sum()).sort(_KEYS)
        earlier = pl.int_range(pl.len()).over(_ADDRESS)
        watched = (pl.col("second") - pl.lit(self.loads["second"].min(), pl.Int64)).clip(0, _SPAN_S)
        was_quiet = (watched >= _LEAST_SECONDS + 2 * earlier).fill_null(False)
        usual = {"usual_rate": _find_median("packets"), "usual_datagrams": _find_median("datagrams")}
        groups = groups.join(seconds.select(*_KEYS, **usual, was_quiet=was_quiet), on=_KEYS, how="left")
        groups = groups.with_columns(pl.col("was_quiet") & pl.col("usual_rate").is_null())
        return self._lower_to_remembered(groups)

    def _lower_to_remembered(self, groups: pl.DataFrame) -> pl.DataFrame:
        """Take the memory's rate where it is the lower one, since the memory may raise a score but never lower it."""
        # No rule asks for the usual rate of traffic from a few sources.
        is_crowd = groups["sources"] >= MANY_SOURCES
        if not (self._remembered and is_crowd.any()):
            return groups
        crowds, others = groups.filter(is_crowd), groups.filter(~is_crowd)
        rates = self._remembered.find_rates(
            crowds["dst_high"], crowds["dst_low"], crowds["second"] * self._step_s * 10**6
        )
        lower = {name: pl.min_horizontal(name, pl.lit(rates)) for name in ("usual_rate", "usual_datagrams")}
        return pl.concat([crowds.with_columns(**lower), others])


def _find_median(name: str) -> pl.Expr:
    return (
        pl.when(pl.col("packets") > 0)
        .then(pl.col(name).cast(pl.Float64))
        .rolling_median_by("second", f"{_SPAN_S}i", min_samples=_LEAST_SECONDS, closed="left")
        .over(_ADDRESS)
    )
