"""The base of the detectors that collect evidence in tables, and judge it one window of time after another."""

import heapq
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, timedelta
from itertools import filterfalse
from operator import attrgetter
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

from threatsift.detectors.interface import Consumed, Context, Detector
from threatsift.models.folder import Model
from threatsift.records.findings import Finding
from threatsift.records.state import State
from threatsift.tables.table import Table
from threatsift.tables.table_set import TableSet
from threatsift.tables.windows import Window, plan_spans

_MOST_DAYS = 1000
MOST_NEAR_MISSES, _FAINTEST_MISS = 3, 0.01
# With more rows of evidence than this, faint scores are too many to work out, and the nearest misses lie higher.
_FEW_ROWS = 20_000


class TableDetector(Detector[Consumed]):
    """A subclass declares its `tables`, fills them in `update`, and says in `judge` what a window shows.

    Saving, restoring, ageing and the choice of windows are done here.
    """

    tables: ClassVar[Mapping[str, Table]]
    # The longest stretch that is judged at once, beside the single days. None is the whole input.
    longest_window_hours: ClassVar[int | None] = 7 * 24
    can_wait = True

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self.evidence = TableSet(self.tables, context.is_live, self.dropped)

    @abstractmethod
    def judge(self, window: Window, include_all: bool) -> Iterable[Finding]:
        """Return the window's alerts, and with `include_all` its other findings too.

        To name near misses, go on below the threshold as far as `least_score`. The highest are kept.
        """

    @property
    def least_score(self) -> float:
        """Return the lowest score that is of use without `include_all`."""
        if not self._wants_near_misses():
            return self.model.threshold
        return _FAINTEST_MISS if self.count_held_rows() <= _FEW_ROWS else self.model.threshold / 2

    def advance(self, time_us: int) -> Iterable[Finding]:
        found = self._judge_windows(include_all=False)
        self.evidence.forget(time_us)
        return found

    def finish(self) -> Iterable[Finding]:
        found = self._judge_windows(self.include_all)
        if not self._wants_near_misses():
            return found
        misses = heapq.nlargest(MOST_NEAR_MISSES, filter(_is_miss, found), key=attrgetter("score"))
        return [*filterfalse(_is_miss, found), *(replace(each, is_near_miss=True) for each in misses)]

    def snapshot(self) -> State:
        return State(2, tables=self.evidence.snapshot())

    def merge(self, state: State) -> None:
        state.require(2)
        self.evidence.merge(state.tables)

    def count_held_rows(self) -> int:
        return sum(map(self.evidence.count_rows, self.tables))

    def finding(self, identity: tuple[object, ...], score: float, **fields: Any) -> Finding:
        """Make a finding whose alert closes when its evidence has aged out, after a day."""
        return super().finding(identity, score, quiet_after=timedelta(days=1), **fields)

    def _wants_near_misses(self) -> bool:
        return self.context.settings.near_misses and not (self.include_all or self.context.is_live)

    def _judge_windows(self, include_all: bool) -> list[Finding]:
        zone, hours = self.context.settings.timezone, self.evidence.hours
        if (days := len({hour // 24 for hour in hours})) > _MOST_DAYS:
            # The counts of all detectors are added up, so each names itself.
            self.dropped[f"days, more than {_MOST_DAYS:,}, were judged only together by {self.model.name}"] = days
            hours = set()
        found: dict[str, Finding] = {}
        for span_us in plan_spans(hours, ZoneInfo(zone) if zone else UTC, self.longest_window_hours):
            _add_findings(found, self.judge(Window([self.evidence, self.context.names], span_us), include_all))
        if self.context.memory is None:
            return list(found.values())
        from threatsift.detectors.peer_history import add_peer_history

        return add_peer_history(list(found.values()), self.context.memory)


def _is_miss(finding: Finding) -> bool:
    return not finding.alert and finding.kind != "sensor"


def _add_findings(found: dict[str, Finding], new: Iterable[Finding]) -> None:
    """Add one window's findings to those of the longer windows, so that each behaviour is reported once."""
    known = {alias: key for key, finding in found.items() for alias in finding.aliases} | {key: key for key in found}
    keys = set(found)
    for finding in new:
        key = known.get(finding.key) or next((alias for alias in finding.aliases if alias in keys), None)
        if key is None:
            found[finding.key] = finding
        else:
            found[key] = _join_findings(found[key], finding)


def _join_findings(earlier: Finding, later: Finding) -> Finding:
    """Keep the fuller or the stronger account of a behaviour, over all the time in which it alerted."""
    if not (later.alert and earlier.alert):
        return later if later.alert else earlier
    assert earlier.start and earlier.end and later.start and later.end
    raised = min(earlier.raised or earlier.end, later.end)
    if earlier.start <= later.start and later.end <= earlier.end and later.kind == earlier.kind:
        return replace(earlier, raised=raised)
    best = max(earlier, later, key=lambda finding: finding.score)
    return replace(best, start=min(earlier.start, later.start), end=max(earlier.end, later.end), raised=raised)
