"""What an address usually receives, by the weeks that `--state` remembers.

The last minutes cannot tell that for a flood that was there when the input began, or that grew slowly.
"""

from typing import TYPE_CHECKING

import polars as pl

from threatsift._util.times import HOUR_US
from threatsift.traffic.addresses import format_addresses

if TYPE_CHECKING:
    from threatsift.memory.view import MemoryView

# A few minutes' capture on each day would make an hour's mean far too low.
_FEWEST_DAYS, _FEWEST_HOURS = 3, 3
_MOST_CACHED = 100_000


class RememberedLoads:
    """Asks the memory about each address at most once for each hour of traffic."""

    def __init__(self, memory: "MemoryView") -> None:
        self._memory = memory
        self._rates: dict[tuple[str, int], float | None] = {}

    def find_rates(self, highs: pl.Series, lows: pl.Series, times_us: pl.Series) -> pl.Series:
        """Return the packets a second in the busiest hour of each address's median day, or null if little is known."""
        asked = list(zip(format_addresses(highs, lows), times_us // HOUR_US, strict=True))
        if len(self._rates) > _MOST_CACHED:
            self._rates.clear()
        unknown = set(asked) - self._rates.keys()
        for hour in {hour for _, hour in unknown}:
            hosts = [host for host, own_hour in unknown if own_hour == hour]
            loads = self._memory.find_usual_loads(hosts, hour * HOUR_US)
            # A log without packet counts has them as 0.
            is_known = pl.col("days") >= _FEWEST_DAYS, pl.col("hours") >= _FEWEST_HOURS, pl.col("packets_per_s") > 0
            rates = dict(loads.filter(*is_known)["host", "packets_per_s"].iter_rows())
            self._rates |= {(host, hour): rates.get(host) for host in hosts}
        return pl.Series([self._rates[key] for key in asked], dtype=pl.Float64)
