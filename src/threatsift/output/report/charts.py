"""The geometry of the report's charts, as SVG paths in a box of `WIDTH` by `HEIGHT`."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from threatsift._util.phrases import format_duration, format_size
from threatsift.output.wording.case_text import is_controller, lacks_ticks
from threatsift.records.cases import Case, Download
from threatsift.records.findings import Finding

WIDTH, HEIGHT = 640, 70
_BINS, _FEWEST_VALUES, _MOST_TICKS, _MOST_TICKS_IN_LANE = 40, 3, 60, 100
_MEANINGS = {
    "download": "a download",
    "steady": "while it talked to a suspected controller",
    "ticks": "one connection",
    "burst": "another alert",
    "support": "another sensor's report",
}


class Chart(NamedTuple):
    """An SVG path, what it shows, and the labels that are spread evenly under it."""

    kind: str
    path: str
    caption: str
    labels: tuple[str, ...]


def draw_plots(finding: Finding, has_lane: bool) -> list[Chart]:
    """Draw what the finding's details allow: a flood's rate, or a beacon's connections, intervals and sizes."""
    details, plots = finding.details, []
    if details.get("packets_per_s"):
        plots.append(_draw_rates(details["packets_per_s"]))
    starts = details.get("starts_s") or ()
    intervals = [later - earlier for earlier, later in pairwise(starts)]
    sizes = [each for each in details.get("sizes_bytes") or () if each is not None]
    for kind, values, spell in (("intervals", intervals, format_duration), ("sizes", sizes, format_size)):
        if len(values) >= _FEWEST_VALUES:
            plots.append(_draw_histogram(kind, values, spell))
    # A case's timeline shows the connections already, unless they are too many to tell apart there.
    if len(starts) > (_MOST_TICKS_IN_LANE if has_lane else 1):
        plots.append(_draw_ticks(starts[-_MOST_TICKS:]))
    return plots


def _draw_rates(series: Sequence[Sequence[float]]) -> Chart:
    """Draw a bar for each pair of a second from the start and the packets a second from then."""
    step = min((later[0] - earlier[0] for earlier, later in pairwise(series)), default=1) or 1
    span, peak = series[-1][0] + step, max(1, *(rate for _, rate in series))
    width = max(0.6, 0.94 * WIDTH * step / span)
    bars = (draw_bar(WIDTH * at / span, width, rate / peak) for at, rate in series)
    return Chart("rate", "".join(bars), f"Packets a second, up to {peak:,.0f}", ("0 s", format_duration(span)))


def _draw_histogram(kind: str, values: Sequence[float], spell: Callable[[float], str]) -> Chart:
    """Draw how often each value occurs. The axis begins at 0, so that values which hardly vary show as one peak."""
    middle = median(values)
    # A pause over night must not squeeze the rest into one bar, so the last bar takes all that lies beyond.
    end = max(2 * middle, 1.1 * sorted(values)[len(values) * 9 // 10], 1)
    counts = Counter(min(int(_BINS * value / end), _BINS - 1) for value in values)
    step, most = WIDTH / _BINS, max(counts.values())
    bars = (draw_bar(step * place, 0.85 * step, count / most) for place, count in sorted(counts.items()))
    labels = "0", spell(end / 2), spell(end) + ("+" if max(values) > end else "")
    return Chart(kind, "".join(bars), f"{kind.capitalize()}: median {spell(middle)}", labels)


def _draw_ticks(starts: Sequence[float]) -> Chart:
    span = max(starts[-1] - starts[0], 1e-3)
    ticks = (draw_bar((WIDTH - 2) * (start - starts[0]) / span, 2, 1) for start in starts)
    return Chart("timeline", "".join(ticks), f"The latest {len(starts):,} connections", ("0 s", format_duration(span)))


def draw_bar(left: float, width: float, share: float) -> str:
    """Draw a bar that has this share of the full height. Any share above 0 stays visible."""
    return f"M{left:.1f} {HEIGHT}v{-max(HEIGHT * share, 1.5 if share else 0):.1f}h{width:.1f}V{HEIGHT}z"


def choose_shade(finding: Finding) -> str:
    """Return the class of a finding's lane, which the legend explains."""
    if not finding.alert:
        return "support"
    return "steady" if is_controller(finding) else "burst"


def list_legend(findings: list[Finding], downloads: Sequence[Download], with_ticks: bool) -> list[tuple[str, str]]:
    """Return the class and the meaning of each shade that these lanes use."""
    shades = set(map(choose_shade, findings))
    meanings = dict(_MEANINGS)
    if downloads:
        shades.add("download")
    if with_ticks and any(is_controller(each) and each.details.get("starts_s") for each in findings):
        shades.add("ticks")
    if lacks_ticks(findings):
        meanings["ticks"] = "one connection; only the latest have a tick"
    if "steady" not in shades:
        meanings["burst"] = "while the alert lasted"
    return [(shade, meaning) for shade, meaning in meanings.items() if shade in shades]


class Lane(NamedTuple):
    """When a finding lasted, and a tick for each of its latest connections."""

    span: str
    ticks: str


class Axis:
    """The time that some cases cover."""

    def __init__(self, start: datetime, end: datetime) -> None:
        self.start, self._seconds = start, max((end - start).total_seconds(), 1)

    @property
    def labels(self) -> list[str]:
        """Return five times, evenly spaced from the start to the end."""
        layout = "%H:%M:%S" if self._seconds < 600 else "%H:%M" if self._seconds <= 86_400 else "%d %b %H:%M"
        layout = "%Y-%m-%d" if self._seconds > 5 * 86_400 else layout
        return [format(self.start + timedelta(seconds=self._seconds * part / 4), layout) for part in range(5)]

    def draw_lane(self, finding: Finding) -> Lane:
        """Draw when a finding lasted on this axis."""
        if not finding.start:
            return Lane("", "")
        began = (finding.start - self.start).total_seconds()
        starts = finding.details.get("starts_s", ())
        ticks = dict.fromkeys(f"M{WIDTH * (began + at) / self._seconds:.0f} 0V{HEIGHT}" for at in starts)
        return Lane(self.draw_span(finding.start, finding.end or finding.start), "".join(ticks))

    def draw_span(self, start: datetime, end: datetime) -> str:
        """Draw a bar over a span of time. A moment is widened so that it shows."""
        began, ended = ((time - self.start).total_seconds() for time in (start, end))
        width = max(4, WIDTH * (ended - began) / self._seconds)
        return draw_bar(min(WIDTH * began / self._seconds, WIDTH - width), width, 1)


def build_axis(cases: Sequence[Case]) -> Axis | None:
    """Return the axis that spans these cases, or None if they have no times."""
    times = [time for case in cases for time in (case.start, case.end) if time]
    times += [download.time for case in cases for download in case.downloads]
    return Axis(min(times), max(times)) if times else None
