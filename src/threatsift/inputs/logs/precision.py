"""How much a log's times say. Rounded times look like a rhythm, and missing ones like a flood."""

import polars as pl

from threatsift._util.times import DAY_US, HOUR_US, MINUTE_US
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.tables.times import TimeReader

_NO_TIMES = "the flows' times are missing: they read as the start of 1970, or hold only a date"
_STEPS = {HOUR_US: "the hour", 5 * MINUTE_US: "five minutes", MINUTE_US: "the minute"}
# Fewer times than this may be round by chance.
_FEWEST_ROUND = 20


class Precision:
    """Follows the start times of one log."""

    def __init__(self) -> None:
        self.step_us = 1
        self._has_seconds = False

    def check(self, flows: pl.DataFrame, times: TimeReader, counts: ReadCounts) -> pl.DataFrame:
        """Return the flows that have a time, and note how coarse the times are and what had to be assumed."""
        is_missing = self._find_missing(flows["start_us"])
        if is_missing.any():
            counts.skip("no time", int(is_missing.sum()), _NO_TIMES)
            flows = flows.filter(~is_missing)
        if flows.height:
            self._update_step(flows["start_us"], flows["duration_us"], times.lacks_seconds)
            counts.notes |= dict.fromkeys(filter(None, [*times.list_assumptions(), self._describe_step()]))
        return flows

    def _find_missing(self, times: pl.Series) -> pl.Series:
        """Mark the times that are none. An exporter without a time writes zero, which tools print in their own zone."""
        known = times.drop_nulls() if times.has_nulls() else times
        if len(known) >= _FEWEST_ROUND and not self._has_seconds and _are_round(known, DAY_US):
            return times.is_not_null()
        is_zero = pl.Series(times.to_numpy() <= 14 * HOUR_US)
        if not is_zero.any():
            return is_zero
        is_zero &= times % (15 * MINUTE_US) == 0
        # Where a log counts from its own beginning, zero is a time like any other.
        others = times.filter(~is_zero).drop_nulls()
        is_relative = (others < 365 * DAY_US).any() if len(others) else known.n_unique() > 1 or len(known) == 1
        return is_zero & (not is_relative)

    def _update_step(self, times: pl.Series, durations_us: pl.Series, lacks_seconds: bool) -> None:
        """Learn how far the times are rounded. They were written without seconds, or had theirs set to zero."""
        if not _are_round(times, MINUTE_US):
            self.step_us, self._has_seconds = MINUTE_US if lacks_seconds else 1, True
        elif lacks_seconds or (len(times) >= _FEWEST_ROUND and not self._has_seconds):
            # One round time is weak evidence, and flows that outlast the minute pile up nowhere.
            if not lacks_seconds and times.n_unique() == 1 and (durations_us >= MINUTE_US).all():
                return
            # An hourly job alone is round too, but only rounding piles flows on each of several times.
            is_piled = 3 <= times.n_unique() <= len(times) / 2
            self.step_us = next(step for step in _STEPS if step == MINUTE_US or (is_piled and _are_round(times, step)))

    def _describe_step(self) -> str | None:
        if self.step_us == 1:
            return None
        return (
            f"its times are exact only to {_STEPS[self.step_us]}, so each flow was placed at random within that, "
            f"and check-ins less than {2 * self.step_us // MINUTE_US} minutes apart show no rhythm"
        )


def _are_round(times: pl.Series, step_us: int) -> bool:
    values = times.to_numpy()
    return not ((values[:100] % step_us).any() or (values % step_us).any())
