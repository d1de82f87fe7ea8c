"""The geometry of the report's two charts, as SVG paths in a box of `WIDTH` by `HEIGHT`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from threatsift._util.phrases import duration

WIDTH, HEIGHT = 640, 70


class Chart(NamedTuple):
    path: str
    caption: str
    length: str


def rate_chart(series: Sequence[Sequence[float]]) -> Chart:
    """`series` has the seconds from the start, with the packets a second from then."""
    step = min((later[0] - earlier[0] for earlier, later in pairwise(series)), default=1) or 1
    span, peak = series[-1][0] + step, max(1, *(rate for _, rate in series))
    width = max(0.6, 0.94 * WIDTH * step / span)
    bars = (
        f"M{WIDTH * at / span:.1f} {HEIGHT}v{-HEIGHT * rate / peak:.1f}h{width:.1f}V{HEIGHT}z" for at, rate in series
    )
    return Chart("".join(bars), f"packets/s, up to {peak:,.0f}", duration(span))


def timeline(starts: Sequence[float]) -> Chart:
    span = max(starts[-1] - starts[0], 1e-3)
    ticks = (f"M{(WIDTH - 2) * (start - starts[0]) / span:.1f} {HEIGHT}v-{HEIGHT}h2V{HEIGHT}z" for start in starts)
    return Chart("".join(ticks), f"the latest {len(starts):,} connections", duration(span))
