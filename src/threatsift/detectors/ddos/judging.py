"""Weighing unsolicited slices per second: first by address, then what is left by prefix."""

import numpy as np
import polars as pl

from threatsift.detectors.ddos import vectors
from threatsift.detectors.ddos.history import History
from threatsift.detectors.ddos.rules import LEAST_STRENGTH, Limits
from threatsift.detectors.ddos.solicitation import SECOND_US

# A flood that reaches this many addresses of a network at once is a flood on the network.
_CROWD = 8
_STANDS_OUT = 10
_MAX_SPREAD_ROWS = 1_000_000
_LEAST_REFLECTORS = 10

_WHEN_WHAT = ("second", "vector")
_HOST = ("dst_high", "dst_low", *_WHEN_WHAT)
_NETWORK = ("block", "network", *_WHEN_WHAT)
_BLOCK = ("block", *_WHEN_WHAT)


def flooding(suspects: pl.DataFrame, history: History, limits: Limits) -> pl.DataFrame:
    """The suspects that are part of a flood, a row per second, with `strength` and `on_prefix`."""
    ipv4 = pl.col("dst_high") == 0
    # A network is a /24 or /64, and a block a /16 or /48.
    rows = _by_second(suspects).with_columns(
        network=pl.when(ipv4).then(pl.col("dst_low") // 256).otherwise("dst_high"),
        block=pl.when(ipv4).then("dst_low").otherwise("dst_high") // 65536,
        size=pl.when(pl.col("smallest_bytes") == pl.col("largest_bytes")).then("largest_bytes"),
    )
    rows = _with_reflection(_busy(rows, _BLOCK, limits))
    hosts = rows.group_by("block", "network", *_HOST).agg(pl.col("rate").sum())
    hosts = hosts.with_columns(
        crowded=pl.len().over(_NETWORK) >= _CROWD,
        stands_out=pl.col("rate") >= _STANDS_OUT * pl.col("rate").median().over(_NETWORK),
    )
    alone = hosts.filter(
        ~pl.col("crowded") | pl.col("stands_out"), pl.col("rate") >= LEAST_STRENGTH * limits.usual_rate()
    )
    on_hosts = _judged(rows.join(alone, on=_HOST, how="semi"), _HOST, history, limits)
    floods = []
    if (hosts.group_by(_BLOCK).len()["len"] >= _CROWD).any():
        rest = rows.join(on_hosts.filter(pl.col("strength") >= 1), on=_HOST, how="anti")
        for keys, least in ((_BLOCK, 1), (_NETWORK, LEAST_STRENGTH)):
            groups = _judged(_busy(rest, keys, limits), keys, None, limits).filter(pl.col("strength") >= least)
            floods.append(rest.join(groups, on=keys).with_columns(on_prefix=True))
            rest = rest.join(groups, on=keys, how="anti")
        weak = on_hosts.filter(pl.col("strength") < 1)
        floods.append(rest.join(weak, on=_HOST).with_columns(on_prefix=False))
        on_hosts = on_hosts.filter(pl.col("strength") >= 1)
    return pl.concat([*floods, rows.join(on_hosts, on=_HOST).with_columns(on_prefix=False)])


def _by_second(slices: pl.DataFrame) -> pl.DataFrame:
    """Give each slice its `second` and rates. A logged flow is spread evenly over its seconds."""
    first, last = pl.col("first_us"), pl.col("last_us")
    slices = slices.with_columns(pl.col("packets", "ip_bytes") * pl.col("weight"), second=first // SECOND_US)
    short = slices.filter(last - first < SECOND_US).with_columns(rate="packets", byte_rate="ip_bytes")
    long = slices.filter(last - first >= SECOND_US)
    if long.is_empty():
        return short
    # Past the budget, a flow's last row stands for all its remaining seconds.
    seconds = ((long["last_us"] - 1) // SECOND_US - long["second"] + 1).to_numpy()
    budgets = (2 ** np.arange(1, 20)).tolist()
    most = max((most for most in budgets if np.minimum(seconds, most).sum() <= _MAX_SPREAD_ROWS), default=2)
    long = long.with_columns(final=pl.col("second") + pl.Series(np.minimum(seconds, most)) - 1)
    long = long.with_columns(second=pl.int_ranges("second", pl.col("final") + 1)).explode("second")
    start = pl.max_horizontal(first, pl.col("second") * SECOND_US)
    end = pl.min_horizontal(last, (pl.col("second") + 1) * SECOND_US)
    covered_end = pl.when(pl.col("second") == pl.col("final")).then(last).otherwise(end)
    long = long.with_columns(
        pl.col("packets", "ip_bytes") * (covered_end - start) / (last - first),
        rate=pl.col("packets") * (end - start) / (last - first),
        byte_rate=pl.col("ip_bytes") * (end - start) / (last - first),
        first_us=start,
        last_us=covered_end,
    )
    return pl.concat([short, long.select(short.columns)])


def _busy(rows: pl.DataFrame, keys: tuple[str, ...], limits: Limits) -> pl.DataFrame:
    return rows.filter(pl.col("rate").sum().over(keys) >= LEAST_STRENGTH * limits.usual_rate())


def _with_reflection(rows: pl.DataFrame) -> pl.DataFrame:
    """Many sources that all send from one port are reflectors, whether or not we know the service."""
    is_plain = (pl.col("vector") == vectors.UDP) & (pl.col("src_port") != pl.col("dst_port")) & (pl.col("src_port") > 0)
    keys = ("block", "second", "src_port")
    ports = rows.filter(is_plain).group_by(keys).agg(pl.col("rate").sum(), sources=pl.col("source").n_unique())
    share = pl.col("rate") / pl.col("rate").sum().over("block", "second")
    ports = ports.filter(pl.col("sources") >= _LEAST_REFLECTORS, share >= 0.1).select(*keys, reflects=True)
    if ports.is_empty():
        return rows
    amplification = pl.col("src_port").cast(pl.UInt32) + vectors.AMPLIFICATION
    rows = rows.join(ports, on=keys, how="left")
    return rows.with_columns(
        vector=pl.when(is_plain & pl.col("reflects")).then(amplification).otherwise("vector")
    ).drop("reflects")


def _judged(rows: pl.DataFrame, keys: tuple[str, ...], history: History | None, limits: Limits) -> pl.DataFrame:
    """The groups that are strong enough to matter, with their `strength` and `usual_rate`."""
    on_prefix = history is None
    groups = rows.group_by(keys).agg(
        pl.col("rate").sum(),
        pl.col("load").max(),
        mean_bytes=pl.col("byte_rate").sum() / pl.col("rate").sum(),
        two_way=pl.col("two_way").mean() >= 0.5,
        sources=pl.col("source").n_unique(),
        conversations=pl.col("conversation").n_unique() * pl.col("weight").mean(),
        networks=pl.col("network").n_unique(),
        samples=pl.col("samples").sum() if "samples" in rows else pl.lit(None, pl.Int64),
    )
    for column in ("dst_port", "src_port", "size", *(["dst_low"] if on_prefix else [])):
        groups = groups.join(_commonest(rows, keys, column), on=keys, how="left")
        groups = groups.with_columns((pl.col(f"{column}_share") / pl.col("rate")).fill_null(0))
    if history is None:
        groups = groups.filter(pl.col("dst_low_share") <= 0.3).with_columns(usual_rate=pl.lit(None, pl.Float64))
        groups = groups.with_columns(was_quiet=False)
        groups = groups.join(rows.group_by(keys).agg(hosts=pl.col("dst_low").n_unique()), on=keys)
        groups = groups.filter(pl.col("hosts") >= _CROWD)
    else:
        groups = history.with_usual_rate(groups)
    groups = groups.select(*keys, "usual_rate", strength=limits.strength(on_prefix))
    return groups.filter(pl.col("strength") >= LEAST_STRENGTH)


def _commonest(rows: pl.DataFrame, keys: tuple[str, ...], column: str) -> pl.DataFrame:
    share = f"{column}_share"
    totals = rows.drop_nulls(column).group_by(*keys, column).agg(pl.col("rate").sum().alias(share))
    return totals.group_by(keys).agg(
        pl.col(column).filter(pl.col(share) == pl.col(share).max()).min(), pl.col(share).max()
    )
