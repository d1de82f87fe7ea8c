"""A bounded account of every channel: its totals, and its latest connections.

Sums and "the latest N" do not depend on the order of arrival, so tables can be merged.
"""

from collections import Counter

import polars as pl

from threatsift.detectors.c2.connections import ENDPOINTS

LATEST = 256
_FEWEST_LATEST = 16
_DETAILS = ["channel", "start_us", "client_port", "seconds", "sent", "received", "packets", "failed", "midway"]
_SUMMED = ("count", "failures", "bytes_sent", "bytes_received")


class ChannelTable:
    def __init__(
        self, max_channels: int = 500_000, max_connections: int = 3_000_000, dropped: Counter[str] | None = None
    ) -> None:
        self.max_channels, self.max_connections = max_channels, max_connections
        self._totals: list[pl.DataFrame] = []
        self._latest: list[pl.DataFrame] = []
        self._unsettled = 0
        self.dropped = Counter() if dropped is None else dropped

    def __bool__(self) -> bool:
        return bool(self._totals)

    def add(self, connections: pl.DataFrame) -> None:
        totals = connections.select(
            "channel",
            *ENDPOINTS,
            count=pl.lit(1, pl.Int64),
            failures=pl.col("failed").cast(pl.Int64),
            bytes_sent=pl.col("sent").cast(pl.Float64),
            bytes_received=pl.col("received").cast(pl.Float64),
            first_us="start_us",
            last_us=pl.col("start_us") + (pl.col("seconds").cast(pl.Float64) * 1e6).cast(pl.Int64),
        )
        self._append(_summed([totals]), connections.select(_DETAILS))

    def merge(self, totals: pl.DataFrame, latest: pl.DataFrame) -> None:
        """Add another table's `settled()`. Its keys are hashed anew, as another release may hash otherwise."""
        keys = totals.select("channel", key=pl.struct(ENDPOINTS).hash())
        totals, latest = (
            frame.join(keys, "channel").with_columns(channel="key").drop("key") for frame in (totals, latest)
        )
        self._append(totals, latest)

    def settled(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """A row per channel, and the latest connections in order of channel and time."""
        if self._unsettled:
            totals, most = self._affordable(_summed(self._totals))
            latest = pl.concat(self._latest).join(totals, on="channel", how="semi").sort(_DETAILS[:4])
            is_latest = (pl.col("channel") != pl.col("channel").shift(-most)).fill_null(True)
            self._totals, self._latest, self._unsettled = [totals], [latest.filter(is_latest)], 0
        return self._totals[0], self._latest[0]

    def forget(self, before_us: int) -> None:
        """Drop the channels that have been silent since before this time."""
        totals, latest = self.settled()
        totals = totals.filter(pl.col("last_us") >= before_us)
        self._totals, self._latest = [totals], [latest.join(totals, on="channel", how="semi", maintain_order="left")]

    def _affordable(self, totals: pl.DataFrame) -> tuple[pl.DataFrame, int]:
        """The channels to keep, and how many connections of each."""
        count, channels, most = pl.col("count"), totals.height, LATEST
        cheapest = count.clip(upper_bound=_FEWEST_LATEST)
        if channels > self.max_channels or totals.select(cheapest.sum()).item() > self.max_connections:
            totals = totals.sort(count.clip(upper_bound=4), "last_us", "channel", descending=True)
            totals = totals.head(self.max_channels).filter(cheapest.cum_sum() <= self.max_connections)
            self.dropped["quiet channels were dropped because c2's table was full"] += channels - totals.height
        while most > _FEWEST_LATEST and totals.select(count.clip(upper_bound=most).sum()).item() > self.max_connections:
            most //= 2
        return totals, most

    def _append(self, totals: pl.DataFrame, latest: pl.DataFrame) -> None:
        if totals.height:
            self._totals.append(totals)
            self._latest.append(latest)
            self._unsettled += latest.height
        if self._unsettled > self.max_connections // 2:
            self.settled()


def _summed(totals: list[pl.DataFrame]) -> pl.DataFrame:
    return (
        pl.concat(totals)
        .group_by("channel")
        .agg(pl.col(ENDPOINTS).first(), pl.col(_SUMMED).sum(), pl.col("first_us").min(), pl.col("last_us").max())
    )
