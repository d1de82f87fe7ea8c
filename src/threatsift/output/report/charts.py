"""The geometry of the report's charts, as SVG paths in a box of `WIDTH` by `HEIGHT`."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from threatsift._util.phrases import duration
from threatsift.records.cases import Case
from threatsift.records.findings import Finding

WIDTH, HEIGHT = 640, 70


class Chart(NamedTuple):
    """An SVG path, what it shows, and how long a time it spans."""

    path: str
    caption: str
    length: str


def draw_rates(series: Sequence[Sequence[float]]) -> Chart:
    """Draw a bar for each pair of a second from the start and the packets a second from then."""
    step = min((later[0] - earlier[0] for earlier, later in pairwise(series)), default=1) or 1
    span, peak = series[-1][0] + step, max(1, *(rate for _, rate in series))
    width = max(0.6, 0.94 * WIDTH * step / span)
    bars = (
        f"M{WIDTH * at / span:.1f} {HEIGHT}v{-HEIGHT * rate / peak:.1f}h{width:.1f}V{HEIGHT}z" for at, rate in series
    )
    return Chart("".join(bars), f"packets/s, up to {peak:,.0f}", duration(span))


def draw_ticks(starts: Sequence[float]) -> Chart:
    """Draw a tick for each of these times, which are in seconds."""
    span = max(starts[-1] - starts[0], 1e-3)
    ticks = (f"M{(WIDTH - 2) * (start - starts[0]) / span:.1f} {HEIGHT}v-{HEIGHT}h2V{HEIGHT}z" for start in starts)
    return Chart("".join(ticks), f"the latest {len(starts):,} connections", duration(span))


class Lane(NamedTuple):
    """When a finding lasted, and a tick for each of its latest connections."""

    span: str
    ticks: str


class Axis:
    """The time that some cases cover."""

    def __init__(self, start: datetime, end: datetime) -> None:
        self._start, self._seconds = start, max((end - start).total_seconds(), 1)

    @property
    def labels(self) -> list[str]:
        """Return five times, evenly spaced from the start to the end."""
        layout = "%H:%M:%S" if self._seconds < 600 else "%H:%M" if self._seconds <= 86_400 else "%d %b %H:%M"
        layout = "%Y-%m-%d" if self._seconds > 5 * 86_400 else layout
        return [format(self._start + timedelta(seconds=self._seconds * part / 4), layout) for part in range(5)]

    def draw_lane(self, finding: Finding) -> Lane:
        """Draw when a finding lasted on this axis."""
        if not finding.start:
            return Lane("", "")
        began, ended = ((time - self._start).total_seconds() for time in (finding.start, finding.end or finding.start))
        width = max(4, WIDTH * (ended - began) / self._seconds)
        left = min(WIDTH * began / self._seconds, WIDTH - width)
        starts = finding.details.get("starts_s", ())
        ticks = dict.fromkeys(f"M{WIDTH * (began + at) / self._seconds:.1f} 0V{HEIGHT}" for at in starts)
        return Lane(f"M{left:.1f} 0h{width:.1f}V{HEIGHT}h{-width:.1f}z", "".join(ticks))


def build_axis(cases: Sequence[Case]) -> Axis | None:
    """Return the axis that spans these cases, or None if they have no times."""
    times = [time for case in cases for time in (case.start, case.end) if time]
    return Axis(min(times), max(times)) if times else None
